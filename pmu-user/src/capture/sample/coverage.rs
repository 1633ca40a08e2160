//! Finds the samplers that are off their counters for some of the time, or all of it.

use pmu_common::accounting::Reading;

use super::opened::Tally;
use super::setup::{Role, SamplerGroup, Spread};
use crate::capture::target::Target;
use crate::machine::{Machine, PmuKind};
use crate::plan::{WATCHDOG_FIX, group_name};
use crate::record::{Multiplexed, Time};

/// Below this share of its time on a counter, a group is said to be multiplexed.
const FULL: f64 = 0.99;

pub struct Coverage {
    /// The groups that have been said not to run.
    starved: Vec<usize>,
    /// A thread that stays on one kind of core leaves the other kind's events idle.
    is_hybrid: bool,
    /// On how many CPUs a thread has events of the kernel's ring, unless `-C` leaves some out.
    cpus_of_a_thread: Option<u64>,
}

/// What one look at the groups found.
#[derive(Default)]
pub struct Shortfalls {
    pub notices: Vec<String>,
    pub records: Vec<Multiplexed>,
}

impl Coverage {
    pub fn new(machine: &Machine, target: &Target) -> Self {
        let present = machine.topology.present.iter().count() as u64;
        Self {
            starved: Vec::new(),
            is_hybrid: machine.core_pmus().count() > 1,
            cpus_of_a_thread: target.cpus.is_none().then_some(present),
        }
    }

    /// Names each group that has not run so far, once. At the `end` it names multiplexed ones too,
    /// and gives the records of both.
    pub fn check(
        &mut self,
        groups: &[SamplerGroup],
        tallies: &[Vec<Tally>],
        end: Option<Time>,
    ) -> Shortfalls {
        let mut found = Shortfalls::default();
        for (index, (group, tallies)) in groups.iter().zip(tallies).enumerate() {
            let (mut events, mut records) = (Vec::new(), Vec::new());
            for (member, tally) in group.members.iter().zip(tallies) {
                if let Role::Sampler(event) = member.role
                    && let Some(enabled_ns) = self.time_due(group, tally.reading)
                {
                    events.push(member.event.clone());
                    records.push(Multiplexed {
                        time: end.unwrap_or_default(),
                        event,
                        enabled_ns,
                        running_ns: tally.reading.running,
                    });
                }
            }
            // A group runs as one, so its first sampler speaks for all.
            let Some(share) = records
                .first()
                .map(Multiplexed::coverage)
                .filter(|&share| share < FULL)
            else {
                continue;
            };
            let name = group_name(&events);
            let cause = group.shortfall.clone().unwrap_or_else(|| {
                format!("other events hold the counters: stop other profilers, or {WATCHDOG_FIX}")
            });
            if share == 0.0 && !self.starved.contains(&index) {
                self.starved.push(index);
                let notice = format!("{name} is not running, and takes no samples: {cause}");
                found.notices.push(notice);
            } else if share > 0.0 && end.is_some() {
                let percent = 100.0 * share;
                found.notices.push(format!(
                    "{name} was multiplexed, and sampled {percent:.0}% of the time: {cause}"
                ));
            }
            found
                .records
                .extend(records.into_iter().filter(|_| end.is_some()));
        }
        found
    }

    /// How long a sampler should have been on a counter, if it needs one and its times tell.
    fn time_due(&self, group: &SamplerGroup, reading: Reading) -> Option<u64> {
        let needs_counter = group.members.iter().any(|member| {
            let kind = member.event.pmu.kind;
            kind == PmuKind::Core || kind.is_ibs()
        });
        let due = match group.spread {
            Spread::Threads | Spread::ThreadsByCpu if self.is_hybrid => None,
            // Each CPU's event is enabled wherever the thread runs.
            Spread::ThreadsByCpu => Some(reading.enabled.div_ceil(self.cpus_of_a_thread?.max(1))),
            _ => Some(reading.enabled),
        };
        due.filter(|&due| needs_counter && due > 0)
    }
}
