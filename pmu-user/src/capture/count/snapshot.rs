//! What every open event had counted at one moment, and what that means.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pmu_common::accounting::Reading;

use super::{Count, Status};
use crate::capture::target::SETUID_EXEC;
use crate::event::{Entry, Event};
use crate::machine::{Cpu, Place, PmuKind};
use crate::record::Tid;

/// An event of the plan, as it was opened.
#[derive(Clone, Debug)]
pub struct CountedEvent {
    pub event: Event,
    /// Why the planner expects it to be off its counter for some or all of the time.
    pub shortfall: Option<Arc<str>>,
    /// Its PMU serves only one kind of a hybrid machine's cores.
    pub hybrid: bool,
    /// Its group is pinned, which only the leader's modifiers say.
    pub pinned: bool,
}

/// A thread, with the name that it had at the start.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thread {
    pub tid: Tid,
    pub name: Arc<str>,
}

/// Where an event counts.
#[derive(Clone, Debug, Default)]
pub struct Site {
    /// For an uncore event, its domain's first owner.
    pub cpu: Option<(Cpu, Place)>,
    pub thread: Option<Thread>,
    pub cgroup: Option<Arc<str>>,
}

/// Why an event cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Unsupported(Arc<str>),
    /// It was in the error state at this many reads.
    Unreadable(u64),
    /// The target, or a part of it, ran a program that the kernel took the event from.
    Setuid,
    /// It is a command's CPU time, and no command has ended.
    NoCpuTimes,
}

/// One event at one site.
#[derive(Clone, Debug)]
pub struct Cell {
    pub source: Arc<CountedEvent>,
    pub site: Site,
    /// The sum over every time that the event was opened there.
    pub reading: Reading,
    pub gap_ns: u64,
    pub fault: Option<Fault>,
}

/// Names a cell in every snapshot of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CellId {
    pub group: usize,
    pub site: usize,
    pub member: usize,
}

/// The totals of a run so far.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub elapsed: Duration,
    pub cells: BTreeMap<CellId, Cell>,
}

impl Snapshot {
    /// What was counted after `earlier`. A level keeps its value.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut delta = self.clone();
        delta.elapsed = self.elapsed.saturating_sub(earlier.elapsed);
        for (id, cell) in &mut delta.cells {
            if let Some(before) = earlier.cells.get(id) {
                let level = cell.reading.value;
                cell.reading = cell.reading.since(before.reading);
                cell.gap_ns = cell.gap_ns.saturating_sub(before.gap_ns);
                if matches!(cell.fault, Some(Fault::Unreadable(_))) && cell.fault == before.fault {
                    cell.fault = None;
                }
                if cell.source.event.unit.snapshot && cell.reading.enabled > 0 {
                    cell.reading.value = level;
                }
            }
        }
        delta
    }

    /// Whether its events on threads saw far less time than the threads are known to have `used`.
    /// They never see a process's first and last moments, hence the margins.
    pub fn misses_much_of(&self, used: Duration) -> bool {
        let on_threads = self
            .cells
            .values()
            .filter(|cell| cell.site.thread.is_some() && cell.source.event.timing.is_none());
        let seen = on_threads.map(|cell| cell.reading.enabled).max();
        seen.filter(|&seen| seen > 0)
            .is_some_and(|seen| used > 2 * Duration::from_nanos(seen) + Duration::from_millis(200))
    }

    /// Notes that the target's threads have lost their events.
    pub fn mark_setuid(&mut self) {
        for cell in self.cells.values_mut() {
            if cell.site.thread.is_some() {
                cell.fault.get_or_insert(Fault::Setuid);
            }
        }
    }

    /// Each cell with its count.
    pub(super) fn counts(&self) -> impl Iterator<Item = (&Cell, Count)> {
        let mut kinds = BTreeMap::<_, Vec<Reading>>::new();
        let was_open = |cell: &&Cell| !matches!(cell.fault, Some(Fault::Unsupported(_)));
        for cell in self.cells.values().filter(was_open) {
            if let Some(key) = cell.roaming_key() {
                kinds.entry(key).or_default().push(cell.reading);
            }
        }
        self.cells.values().map(move |cell| {
            let count = match cell.roaming_key().and_then(|key| kinds.get(&key)) {
                Some(kinds) => cell.count_among(kinds),
                None => cell.count_of(cell.reading),
            };
            match &cell.fault {
                Some(fault) => (cell, cell.mark(count, fault)),
                None => (cell, count),
            }
        })
    }
}

const GAP: &str = "a CPU came online and could run tasks before the event was open on it; \
    --hotplug-hold closes that gap for hardware, tracepoint and clock events";
const UNCORE_GAP: &str =
    "the counter stood still while it moved to another CPU, or while all of its CPUs were offline";
const SHARED: &str = "it took turns on a counter with other events, ours or another program's; \
    count fewer at once";
const STARVED: &str = "its group never got its counters: the run was too short for its turn, or \
    pinned events such as the NMI watchdog hold them";
const EVICTED: &str = "it is pinned and no counter was free, so the kernel switched it off; \
    pin fewer events";
const NO_CPU_TIMES: &str = "it is known only for a command, once that has ended; count task-clock";
const CUT_OFF: &str =
    "it cannot be read without its group, which a CPU that went offline took apart";

impl Cell {
    /// What the cells have in common that follow one thread over each kind of hybrid core.
    fn roaming_key(&self) -> Option<(Entry, &str, Option<&Thread>)> {
        let event = &self.source.event;
        (self.source.hybrid && self.site.cpu.is_none()).then_some((
            event.entry,
            event.name.as_str(),
            self.site.thread.as_ref(),
        ))
    }

    fn mark(&self, mut count: Count, fault: &Fault) -> Count {
        let (status, reason) = match fault {
            Fault::Unsupported(reason) => (Status::NotSupported, reason.clone()),
            Fault::Unreadable(_) if self.source.pinned => (Status::NotCounted, EVICTED.into()),
            Fault::Unreadable(_) => (Status::NotCounted, CUT_OFF.into()),
            Fault::Setuid => (Status::NotCounted, SETUID_EXEC.into()),
            Fault::NoCpuTimes => (Status::NotCounted, NO_CPU_TIMES.into()),
        };
        count.status = count.value.map_or(status, |_| Status::Partial);
        count.reason = Some(reason);
        // The kernel tells no times, but this was no idle spell.
        count.enabled_ns = count
            .enabled_ns
            .max(matches!(fault, Fault::Unreadable(_)).into());
        count
    }

    /// A thread's event stays enabled while the thread is on another kind of core. Scaling for
    /// that time would invent counts, so only time in which no kind counted is scaled for.
    fn count_among(&self, kinds: &[Reading]) -> Count {
        let Reading { value, running, .. } = self.reading;
        let pmu = &self.source.event.pmu.name;
        let enabled = kinds.iter().map(|kind| kind.enabled).min().unwrap_or(0);
        let covered = (kinds.iter()).fold(0, |sum: u64, kind| sum.saturating_add(kind.running));
        if covered == 0 {
            return self.count_of(self.reading);
        }
        if running == 0 {
            let reason = format!("the target never ran on the CPUs of {pmu}");
            return Count::absent(Status::NotCounted, reason);
        }
        if kinds.len() == 1 && running < enabled {
            let reason = format!("it counts only while the target is on the CPUs of {pmu}");
            return Count {
                value: Some(value),
                enabled_ns: enabled,
                running_ns: running,
                ..Count::absent(Status::Partial, reason)
            };
        }
        let share = Reading {
            value: running,
            enabled,
            running: covered,
        };
        self.count_of(Reading {
            value,
            enabled: share.scaled().unwrap_or(running),
            running,
        })
    }

    fn count_of(&self, reading: Reading) -> Count {
        let Reading {
            value,
            enabled,
            running,
        } = reading;
        let event = &self.source.event;
        let planned = |otherwise: &str| {
            let shortfall = self.source.shortfall.clone();
            Some(shortfall.unwrap_or_else(|| otherwise.into()))
        };
        let (value, mut status, mut reason) = if enabled == 0 && value == 0 {
            let reason = match self.site {
                Site {
                    cpu: Some(_),
                    cgroup: None,
                    thread: None,
                } => "its CPU was offline",
                _ => "the target did not run",
            };
            (None, Status::NotCounted, Some(reason.into()))
        } else if running >= enabled || (running > 0 && event.unit.snapshot) {
            (Some(value), Status::Exact, None)
        } else if let Some(estimate) = reading.scaled() {
            (Some(estimate), Status::Scaled, planned(SHARED))
        } else {
            (None, Status::NotCounted, planned(STARVED))
        };
        if self.gap_ns > 0 && (value.is_some() || enabled == 0) {
            let uncore = event.pmu.kind == PmuKind::Uncore;
            status = status.max(Status::Partial);
            reason = Some(if uncore { UNCORE_GAP } else { GAP }.into());
        }
        Count {
            value,
            status,
            reason,
            enabled_ns: enabled,
            running_ns: running.min(enabled),
            gap_ns: self.gap_ns,
        }
    }
}
