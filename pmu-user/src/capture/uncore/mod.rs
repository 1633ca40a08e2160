//! Uncore events, kept by domain while their owner CPUs come and go.
//!
//! The kernel moves an uncore event when its owner leaves, and lets it die with the last CPU of
//! its domain. So an event is opened only for a domain that has no live one, and what is closed is
//! closed before anything is opened: no unit is ever counted twice.

mod extent;
#[cfg(test)]
mod tests;
mod uncore_box;

use std::time::{Duration, Instant};

use extent::Extent;
pub use uncore_box::UncoreBox;

use super::open::Failure;
use super::places::Places;
use crate::error::Result;
use crate::event::Event;
use crate::machine::{Cpu, CpuSet, Machine, Place, Pmu};
use crate::record::{Gap, GapReason, Time};

/// How long after a CPU's change its uncore steps may still be to come: longer than any hold.
const RECHECK_AFTER_HOTPLUG: Duration = Duration::from_secs(3);
/// How often lost time is measured even so, which bounds the error from drifting clocks.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// The CPUs that share a unit, such as a package, with the events that count it.
#[derive(Debug)]
pub struct Domain {
    /// The socket's number, unless another domain has taken that.
    pub id: u32,
    pub first_owner: (Cpu, Place),
    /// Its CPUs that have been seen online.
    pub members: CpuSet,
    /// For each box, its events here. `None` for a box that belongs to other domains only.
    pub boxes: Vec<Option<UncoreBox>>,
}

impl Domain {
    /// The CPU that its events are on, while there is one.
    pub fn owner(&self) -> Option<Cpu> {
        self.boxes.iter().flatten().find_map(|unit| unit.owner)
    }
}

/// What a look at the domains found.
#[derive(Debug, Default)]
pub struct Changes {
    /// Whether an owner, a member or a descriptor is not what it was.
    pub any: bool,
    /// Each is as long as the standstill that it reports, and ends when that was noticed.
    pub gaps: Vec<Gap>,
}

/// The boxes of one kind of PMU, open once in each domain.
#[derive(Debug)]
pub struct Domains {
    /// A kernel group for each box.
    boxes: Vec<Vec<Event>>,
    places: Places,
    /// It only ever narrows: a domain that is away must not merge with its neighbour.
    extent: Extent,
    domains: Vec<Domain>,
    /// A domain that arrives late has a gap from this time on.
    began: Time,
    checked: Time,
    recheck_until: Instant,
}

impl Domains {
    /// Opens and starts `boxes`, each a group on one PMU; `modifiers.pinned` pins one.
    /// An event that its PMU does not take is left with its refusal in its `OpenEvent`.
    pub fn open(machine: &Machine, boxes: Vec<Vec<Event>>) -> Result<Self> {
        let mut this = Self {
            boxes,
            places: Places::new(machine),
            extent: Extent::default(),
            domains: Vec::new(),
            began: Time::now(),
            checked: Time::now(),
            recheck_until: Instant::now(),
        };
        this.check()?;
        this.begin();
        Ok(this)
    }

    /// Forgets the time that has been lost so far, and reads every member.
    pub fn begin(&mut self) {
        self.began = Time::now();
        let boxes = self.domains.iter_mut().flat_map(|domain| &mut domain.boxes);
        boxes.flatten().for_each(UncoreBox::begin);
    }

    /// In the order in which they were first seen, which later ones do not disturb.
    pub fn domains(&self) -> &[Domain] {
        &self.domains
    }

    /// Call this when a CPU leaves or arrives.
    pub fn expect_change(&mut self) {
        self.recheck_until = Instant::now() + RECHECK_AFTER_HOTPLUG;
    }

    /// Does a [`check`](Self::check) if one is due. Otherwise it costs no system call.
    pub fn check_if_due(&mut self) -> Result<Changes> {
        let rested = Duration::from_nanos(Time::now().0.saturating_sub(self.checked.0));
        if Instant::now() < self.recheck_until || rested > CHECK_INTERVAL {
            return self.check();
        }
        Ok(Changes::default())
    }

    /// Follows each `cpumask`, reopens what has died, reads every member and measures lost time.
    pub fn check(&mut self) -> Result<Changes> {
        let online = self.places.refresh()?;
        let mut masks = Vec::new();
        for leader in self.boxes.iter().filter_map(|group| group.first()) {
            let mask = owners(&leader.pmu, &online)?;
            let placed = |cpu| Some((cpu, self.places.sure_of(cpu)?));
            let mask: Vec<_> = mask.iter().filter_map(placed).collect();
            self.extent = self.extent.max(Extent::of(&mask));
            masks.push(mask);
        }
        let mut changes = Changes {
            any: self.enrol(&masks),
            gaps: Vec::new(),
        };
        let extent = self.extent;
        let owner_in = |mask: &[(Cpu, Place)], home| {
            let owner = mask
                .iter()
                .find(|&&owner| extent.key(owner) == extent.key(home));
            owner.map(|&(cpu, _)| cpu)
        };
        let former: Vec<_> = self.domains.iter().map(Domain::owner).collect();
        for domain in &mut self.domains {
            for (unit, mask) in domain.boxes.iter_mut().zip(&masks) {
                let owner = owner_in(mask, domain.first_owner);
                changes.any |= unit.as_mut().is_some_and(|unit| unit.close_if_dead(owner));
            }
        }
        for (domain, former) in self.domains.iter_mut().zip(former) {
            let mut lost = 0;
            for ((unit, mask), events) in domain.boxes.iter_mut().zip(&masks).zip(&self.boxes) {
                let Some(unit) = unit else { continue };
                let owner = owner_in(mask, domain.first_owner);
                let reopened = match owner.map(|owner| unit.open(events, owner)) {
                    Some(Err(error)) if error.failure != Failure::Offline => {
                        return Err(error.into());
                    }
                    opened => matches!(opened, Some(Ok(true))),
                };
                changes.any |= reopened;
                lost = lost.max(unit.measure_gap(owner, reopened));
            }
            changes.any |= domain.owner() != former;
            let (end, reason) = (Time::now(), GapReason::UncoreMove);
            let (cpu, start) = (
                former.unwrap_or(domain.first_owner.0),
                Time(end.0.saturating_sub(lost)),
            );
            changes.gaps.extend((lost > 0).then_some(Gap {
                cpu,
                start,
                end,
                reason,
            }));
        }
        self.checked = Time::now();
        Ok(changes)
    }

    /// Adds the domains, boxes and members that are new, and tells whether members changed.
    fn enrol(&mut self, masks: &[Vec<(Cpu, Place)>]) -> bool {
        let extent = self.extent;
        for (index, mask) in masks.iter().enumerate() {
            for &owner in mask {
                let is_home = |domain: &Domain| extent.key(domain.first_owner) == extent.key(owner);
                let home = self.domains.iter().position(is_home).unwrap_or_else(|| {
                    let is_free = |id: &u32| self.domains.iter().all(|domain| domain.id != *id);
                    let id = [owner.1.socket].into_iter().chain(0..).find(is_free);
                    self.domains.push(Domain {
                        id: id.unwrap_or_default(),
                        first_owner: owner,
                        members: CpuSet::default(),
                        boxes: masks.iter().map(|_| None).collect(),
                    });
                    self.domains.len() - 1
                });
                let events = self.boxes[index].len();
                self.domains[home].boxes[index]
                    .get_or_insert_with(|| UncoreBox::closed(events, self.began));
            }
        }
        let mut changed = false;
        for domain in &mut self.domains {
            let belongs = |&cpu: &(Cpu, Place)| extent.key(cpu) == extent.key(domain.first_owner);
            let members: CpuSet = self
                .places
                .known()
                .filter(belongs)
                .map(|(cpu, _)| cpu)
                .collect();
            changed |= members != domain.members;
            domain.members = members;
        }
        changed
    }
}

/// The CPUs that `cpumask` names now.
fn owners(pmu: &Pmu, online: &CpuSet) -> Result<CpuSet> {
    let mut mask = pmu.cpus_now()?;
    // A read that straddles a move could name both the old owner and the new.
    loop {
        let again = pmu.cpus_now()?;
        if again == mask {
            break;
        }
        mask = again;
    }
    let never_named = pmu.cpus.as_ref().is_some_and(CpuSet::is_empty);
    Ok(match mask.unwrap_or_default() {
        mask if mask.is_empty() && never_named => pmu.online_cpus(online),
        mask => mask,
    })
}
