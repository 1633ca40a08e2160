//! Counting on threads that move between the kinds of core of a hybrid machine.
//!
//! A thread's event stays enabled on every kind, so a clock for each kind tells how long it could
//! have run. The kernel opens no event for a kind that is offline, so those wait for its first CPU.

use std::collections::BTreeMap;
use std::iter::successors;
use std::sync::Arc;

use super::snapshot::{CoreTime, Snapshot, Thread};
use crate::capture::events::{EventSet, GroupSpec, serves};
use crate::capture::open::{Failure, OpenError};
use crate::error::Refusal;
use crate::machine::{Cpu, Machine, Pmu, procfs};
use crate::record::{Pid, Tid};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Opening {
    AtStart,
    Waiting,
    /// In mid-run. The gap before that is still to be told.
    JustNow,
    Late,
}

struct CoreKind {
    pmu: Arc<Pmu>,
    /// A position in the set's groups.
    clock: usize,
    opening: Opening,
    gap_ns: u64,
}

impl CoreKind {
    fn counts(&self, group: &GroupSpec) -> bool {
        group.events().any(|event| event.pmu == self.pmu)
    }
}

/// The kinds of core that a run counts on. There are none unless it follows threads on a hybrid.
#[derive(Default)]
pub struct CoreKinds {
    kinds: Vec<CoreKind>,
    inherit: bool,
    /// Each process that there was at the start, with a thread of it if it is the target's.
    processes: BTreeMap<Pid, Option<Thread>>,
}

impl CoreKinds {
    /// Adds a clock to `groups` for each kind that they use.
    pub fn new(machine: &Machine, groups: &mut Vec<GroupSpec>) -> Self {
        let mut kinds = Vec::new();
        for pmu in machine.core_pmus().filter(|_| machine.is_hybrid()) {
            let kind = CoreKind {
                pmu: Arc::clone(pmu),
                clock: groups.len(),
                opening: if pmu.is_offline() {
                    Opening::Waiting
                } else {
                    Opening::AtStart
                },
                gap_ns: 0,
            };
            if groups
                .iter()
                .any(|group| group.binding.follows_threads() && kind.counts(group))
            {
                groups.push(GroupSpec::clock_on(pmu));
                kinds.push(kind);
            }
        }
        Self {
            kinds,
            ..Self::default()
        }
    }

    fn late(&self) -> impl Iterator<Item = &CoreKind> {
        self.kinds
            .iter()
            .filter(|kind| kind.opening != Opening::AtStart)
    }

    pub fn any_is_late(&self) -> bool {
        self.late().next().is_some()
    }

    /// If the kind of `group` was offline at the start, how long it has been online without events.
    pub fn gap_ns(&self, group: &GroupSpec) -> Option<u64> {
        Some(self.late().find(|kind| kind.counts(group))?.gap_ns)
    }

    /// Notes the target's threads at the start, by which those that it has later are found.
    pub fn follow(&mut self, threads: &BTreeMap<Tid, Thread>, inherit: bool) {
        self.inherit = inherit;
        if inherit && self.any_is_late() {
            self.processes = procfs::processes()
                .into_iter()
                .map(|pid| (pid, None))
                .collect();
            let of_target = |(&tid, thread): (&Tid, &Thread)| {
                Some((procfs::process_of(tid)?, Some(thread.clone())))
            };
            self.processes
                .extend(threads.iter().rev().filter_map(of_target));
        }
    }

    fn waiting_for(&self, cpu: Cpu) -> Option<usize> {
        (self.kinds.iter())
            .position(|kind| kind.opening == Opening::Waiting && serves(&kind.pmu, cpu))
    }

    pub fn wants(&self, cpu: Cpu) -> bool {
        self.waiting_for(cpu).is_some()
    }

    /// Opens the groups that waited for `cpu`. `threads` gains those that the target has started
    /// since, each under the thread that it descends from.
    pub fn arm(
        &mut self,
        cpu: Cpu,
        set: &mut EventSet,
        threads: &mut BTreeMap<Tid, Thread>,
    ) -> Result<(), OpenError> {
        let Some(position) = self.waiting_for(cpu) else {
            return Ok(());
        };
        for pid in procfs::processes().into_iter().filter(|_| self.inherit) {
            let mut ancestors = successors(Some(pid), |&pid| procfs::parent(pid));
            if let Some(Some(origin)) = ancestors.find_map(|pid| self.processes.get(&pid)) {
                for tid in procfs::threads(pid) {
                    threads.entry(tid).or_insert_with(|| origin.clone());
                }
            }
        }
        let (kind, tids) = (
            &mut self.kinds[position],
            Vec::from_iter(threads.keys().copied()),
        );
        let opened = set.add_on_threads(|group| kind.counts(group), &tids, self.inherit);
        opened.map_err(|error| OpenError {
            failure: if kind.pmu.is_offline() {
                Failure::Offline
            } else {
                Failure::Denied
            },
            refusal: Refusal::new(
                &kind.pmu.name,
                error.to_string(),
                "bring its CPUs online first",
            ),
        })?;
        kind.opening = Opening::JustNow;
        Ok(())
    }

    /// Charges a gap to the kinds that had no events during it.
    pub fn add_gap(&mut self, nanoseconds: u64) {
        let was_waiting =
            |kind: &&mut CoreKind| matches!(kind.opening, Opening::Waiting | Opening::JustNow);
        for kind in self.kinds.iter_mut().filter(was_waiting) {
            kind.gap_ns += nanoseconds;
            if kind.opening == Opening::JustNow {
                kind.opening = Opening::Late;
            }
        }
    }

    /// Gives each cell of a core event the time that its thread spent on that kind of core.
    pub fn add_times(&self, set: &EventSet, snapshot: &mut Snapshot) {
        for kind in &self.kinds {
            let clocks = set
                .instances()
                .filter(|instance| instance.group == kind.clock);
            let clocks: BTreeMap<_, _> = clocks
                .filter_map(|clock| Some((clock.tid?.0 as usize, &clock.events)))
                .collect();
            let cells = snapshot.cells.iter_mut();
            for (id, cell) in cells.filter(|(_, cell)| cell.source.event.pmu == kind.pmu) {
                let Some(clock) = clocks.get(&id.site) else {
                    cell.core_time = Some(CoreTime::default());
                    continue;
                };
                let works = clock
                    .iter()
                    .all(|member| member.event.is_some() && member.failed_reads == 0);
                cell.core_time = clock.leader().filter(|_| works).map(|clock| {
                    let (clock, running) = (clock.total(), cell.reading.running);
                    CoreTime {
                        // What a pinned event missed is lost, and no reason to scale it.
                        here: if cell.source.pinned {
                            running
                        } else {
                            clock.running.max(running)
                        },
                        elsewhere: clock.enabled.saturating_sub(clock.running),
                    }
                });
            }
        }
    }
}
