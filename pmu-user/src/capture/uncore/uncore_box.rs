//! One group of events on one box of one domain, and the time that it loses.

use crate::capture::events::{OpenEvent, OpenGroup};
use crate::capture::open::{OpenError, Scope};
use crate::event::Event;
use crate::machine::Cpu;
use crate::record::Time;

/// The kernel's clock for events may drift from ours by this part of the time.
const DRIFT: u64 = 1000;
/// A shorter standstill cannot be told from rounding. A move takes an RCU grace period.
const SLACK_NS: u64 = 100_000;
/// No read takes this long by itself.
const HELD_UP_NS: u64 = 10_000_000;

/// How long a group had been enabled at some moment between two times.
#[derive(Clone, Copy, Debug)]
struct Mark {
    before: Time,
    after: Time,
    enabled: u64,
}

impl Mark {
    /// The least and the most time since `earlier` in which the group was not enabled.
    fn standstill_since(self, earlier: Self) -> (u64, u64) {
        let enabled = self.enabled.saturating_sub(earlier.enabled);
        let lost = |from: Time, to: Time| to.0.saturating_sub(from.0).saturating_sub(enabled);
        let noise = SLACK_NS + enabled / DRIFT;
        (
            lost(earlier.after, self.before).saturating_sub(noise),
            lost(earlier.before, self.after),
        )
    }
}

/// A box's share of a domain.
#[derive(Debug)]
pub struct UncoreBox {
    pub events: OpenGroup,
    /// The CPU that the events are on, while they are open.
    pub owner: Option<Cpu>,
    /// All the time in which it stood still.
    pub gap_ns: u64,
    mark: Mark,
}

impl UncoreBox {
    /// A unit that should have been counting from `since` on.
    pub(super) fn closed(events: usize, since: Time) -> Self {
        Self {
            events: OpenGroup::closed(events),
            owner: None,
            gap_ns: 0,
            mark: Mark {
                before: since,
                after: since,
                enabled: 0,
            },
        }
    }

    /// Makes now the moment from which time can be lost.
    pub(super) fn begin(&mut self) {
        self.mark = self.take_mark();
        self.gap_ns = 0;
    }

    /// Closes the events unless they are alive and `cpumask` names an owner for them.
    pub(super) fn close_if_dead(&mut self, owner: Option<Cpu>) -> bool {
        let open = self.events.leader().is_some();
        let dead = open && (owner.is_none() || !self.is_alive());
        if dead {
            self.events.close();
            self.owner = None;
        }
        dead
    }

    /// A dead event shows only in that its time stands still. One in the error state tells no
    /// time, and reopening it would not find it a counter.
    fn is_alive(&mut self) -> bool {
        let failures = |this: &Self| this.events.leader().map(|leader| leader.failed_reads);
        let failed_before = failures(self);
        let first = self.take_mark();
        // The clock of events may be as coarse as a microsecond.
        while Time::now().0 < first.after.0 + 2000 {
            std::hint::spin_loop();
        }
        self.take_mark().enabled > first.enabled || failures(self) != failed_before
    }

    /// Opens the events if they are closed.
    pub(super) fn open(&mut self, events: &[Event], owner: Cpu) -> Result<bool, OpenError> {
        if self.events.leader().is_none() {
            self.events.count(events, Scope::Cpu(owner, None))?;
            return Ok(self.events.leader().is_some());
        }
        Ok(false)
    }

    /// Notes the owner, and gives the time lost since the last call. Neither of the kernel's
    /// times runs during a move or after a death, so that is what they lack of the wall clock.
    pub(super) fn measure_gap(&mut self, owner: Option<Cpu>, reopened: bool) -> u64 {
        let owner = owner.filter(|_| self.events.leader().is_some());
        let earlier = self.mark;
        self.mark = self.take_mark();
        let (least, most) = self.mark.standstill_since(earlier);
        let disturbed = std::mem::replace(&mut self.owner, owner) != owner || reopened || least > 0;
        // An event that was refused or never got its pinned counter has a cause of its own.
        let faulty = |member: &OpenEvent| {
            (member.refused.is_some() || member.failed_reads > 0) && member.total().enabled == 0
        };
        let lost = if disturbed && !self.events.iter().all(faulty) {
            most.max(1)
        } else {
            0
        };
        self.gap_ns = self.gap_ns.saturating_add(lost);
        lost
    }

    /// All of a mark's width can end up in a gap, so one that was held up is taken again.
    fn take_mark(&mut self) -> Mark {
        let mark = self.read_mark();
        match mark.after.0 - mark.before.0 {
            ..=HELD_UP_NS => mark,
            _ => self.read_mark(),
        }
    }

    fn read_mark(&mut self) -> Mark {
        let before = Time::now();
        self.events.read();
        let enabled = self
            .events
            .iter()
            .map(|member| member.total().enabled)
            .max();
        Mark {
            before,
            after: Time::now(),
            enabled: enabled.unwrap_or(0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn mark(before: u64, after: u64, enabled: u64) -> Mark {
        Mark {
            before: Time(before * MS),
            after: Time(after * MS),
            enabled: enabled * MS,
        }
    }

    /// A slow read and a drifting clock prove no standstill, and a real one is bounded from above.
    #[test]
    fn only_certain_standstills_are_noticed() {
        let start = mark(0, 1, 0);
        assert_eq!(mark(100, 400, 100).standstill_since(start).0, 0);
        assert_eq!(mark(10_000, 10_000, 9995).standstill_since(start).0, 0);
        let (least, most) = mark(100, 101, 83).standstill_since(start);
        assert!(least > 15 * MS && most == 18 * MS);
    }
}
