//! The counters and extra registers of one PMU on one CPU.

use super::{Claim, Counter, Counters, Demand};

/// One event for each counter that a set can name.
const CAPACITY: usize = 64;

/// Why a group does not fit a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflict {
    /// Every register that could hold this member's value holds another.
    Registers {
        /// Its position in the group.
        member: usize,
    },
    /// There are more events for these counters than they can take.
    Counters(Counters),
}

#[derive(Clone, Copy, Debug, Default)]
struct Scheduled {
    allowed: Counters,
    paired: bool,
    given: Counters,
}

/// The events that are on a PMU, each with its counter.
#[derive(Clone, Debug)]
pub struct Schedule {
    counters: Counters,
    events: [Scheduled; CAPACITY],
    len: usize,
    halved: bool,
    registers: [Option<u64>; 8],
}

impl Schedule {
    /// An empty PMU with these counters.
    pub fn new(counters: Counters) -> Self {
        Self {
            counters,
            events: [Scheduled::default(); CAPACITY],
            len: 0,
            halved: false,
            registers: [None; 8],
        }
    }

    /// The counters that the PMU has.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// Each event's counter, in the order in which the events were added.
    pub fn assignment(&self) -> impl Iterator<Item = Option<Counter>> + '_ {
        self.events[..self.len]
            .iter()
            .map(|event| event.given.first())
    }

    /// The schedule with all of `group` added. Events that were on it may move to make room.
    pub fn with(&self, group: &[Demand]) -> Result<Self, Conflict> {
        let mut schedule = self.clone();
        for (member, demand) in group.iter().enumerate() {
            schedule.add(member, demand)?;
            schedule.halved |= demand.halves;
        }
        schedule.assign()?;
        Ok(schedule)
    }

    /// The kernel's check of a group as each member is opened. It is made against an empty PMU,
    /// so a group that passes may still never run.
    pub fn validate(&self, group: &[Demand]) -> Result<(), Conflict> {
        let mut schedule = Self::new(self.counters);
        for (member, demand) in group.iter().enumerate() {
            schedule.add(member, demand)?;
            schedule.assign()?;
        }
        Ok(())
    }

    fn add(&mut self, member: usize, demand: &Demand) -> Result<(), Conflict> {
        if let Some(claim) = demand.claim {
            self.claim(claim).ok_or(Conflict::Registers { member })?;
        }
        let full = Conflict::Counters(self.counters);
        *self.events.get_mut(self.len).ok_or(full)? = Scheduled {
            allowed: demand.counters & self.counters,
            paired: demand.paired,
            given: Counters::NONE,
        };
        self.len += 1;
        Ok(())
    }

    /// Registers go first come, first served, and are never moved.
    fn claim(&mut self, claim: Claim) -> Option<()> {
        let usable = |held: &Option<u64>| held.is_none_or(|value| value == claim.value);
        let mut choices = claim.choices();
        let register = choices.find(|&at| self.registers.get(at).is_some_and(usable))?;
        self.registers[register] = Some(claim.value);
        Some(())
    }

    /// Events choose by rising number of choices, ties in the order added. Each takes its lowest
    /// free fixed counter, or else its lowest free general one, and never gives it back.
    fn assign(&mut self) -> Result<(), Conflict> {
        let events = &mut self.events[..self.len];
        let mut order: [u8; CAPACITY] = core::array::from_fn(|at| at as u8);
        let order = &mut order[..events.len()];
        order.sort_unstable_by_key(|&at| (events[usize::from(at)].allowed.len(), at));

        let general = self.counters & Counters::ANY_GENERAL;
        let usable_general = general.len() / if self.halved { 2 } else { 1 };
        let mut free = self.counters;
        for &at in &*order {
            let event = &mut events[usize::from(at)];
            let paired = event.paired;
            let needs = |one: Counters| if paired { one.with_next() } else { one };
            let fixed = event.allowed.without(general).singles();
            event.given = fixed
                .chain((event.allowed & general).singles())
                .find(|&one| needs(one).without(free).is_empty())
                .ok_or(Conflict::Counters(event.allowed))?;
            free = free.without(needs(event.given));
            if general.without(free).len() > usable_general {
                return Err(Conflict::Counters(general));
            }
        }
        Ok(())
    }
}
