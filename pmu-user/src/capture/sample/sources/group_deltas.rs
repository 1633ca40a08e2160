//! `--read` deltas from the totals that `PERF_SAMPLE_READ` brings.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::record::wire::ReadValue;
use crate::record::{Absence, Delta, Tid};

/// How many more threads must end before one is forgotten for good.
const LINGERING: usize = 1024;

/// Turns a group's totals into what each thread used since its previous sample.
#[derive(Default)]
pub struct GroupDeltas {
    counters: usize,
    /// Whether threads share the events, so that a total holds others' use too.
    shared: bool,
    /// The last totals of each CPU's group, by its leader's id. `None` after a loss.
    by_cpu: FxHashMap<u64, Option<Vec<u64>>>,
    threads: FxHashMap<Tid, Thread>,
    /// The latest threads to end, and those before them. Each is charged again at its last switch.
    ended: [FxHashSet<Tid>; 2],
}

#[derive(Default)]
struct Thread {
    /// The last totals of its own copy of each group.
    own: FxHashMap<u64, Option<Vec<u64>>>,
    used: Vec<u64>,
    incomplete: bool,
}

impl GroupDeltas {
    pub fn new(counters: usize, shared: bool) -> Self {
        Self {
            counters,
            shared,
            ..Self::default()
        }
    }

    /// Charges what the group gained to `tid`. `values` starts with the leader's.
    pub fn charge(&mut self, tid: Tid, values: &[ReadValue]) {
        let [leader, totals @ ..] = values else {
            return;
        };
        let thread = self.threads.entry(tid).or_default();
        thread.used.resize(self.counters, 0);
        let groups = if self.shared {
            &mut self.by_cpu
        } else {
            &mut thread.own
        };
        let last = groups
            .entry(leader.id)
            .or_insert_with(|| Some(vec![0; self.counters]));
        thread.incomplete |= last.is_none() || totals.len() < self.counters;
        let last = last.get_or_insert_with(|| vec![0; self.counters]);
        for ((used, last), total) in thread.used.iter_mut().zip(last).zip(totals) {
            thread.incomplete |= total.value < *last;
            *used += total
                .value
                .saturating_sub(std::mem::replace(last, total.value));
        }
    }

    /// Moves what `tid` has been charged into a sample.
    pub fn take(&mut self, tid: Tid, deltas: &mut Vec<Delta>) {
        let Some(thread) = self.threads.get_mut(&tid) else {
            return;
        };
        let known = !std::mem::take(&mut thread.incomplete);
        deltas.extend(
            thread
                .used
                .iter_mut()
                .map(std::mem::take)
                .map(|used| known.then_some(used).ok_or(Absence::Unwatched)),
        );
    }

    /// Records were lost, and with them perhaps a switch: who used the shared counters is unknown.
    pub fn lose_track(&mut self) {
        if self.shared {
            self.by_cpu.values_mut().for_each(|last| *last = None);
            self.threads
                .values_mut()
                .for_each(|thread| thread.incomplete = true);
        }
    }

    /// The group with this leader is closed, and its records have been read.
    pub fn forget_group(&mut self, leader: u64) {
        self.by_cpu.remove(&leader);
    }

    /// The id has been given to a new thread.
    pub fn begin(&mut self, tid: Tid) {
        self.threads.remove(&tid);
        self.revive(tid);
    }

    /// The id is in use after all.
    pub fn revive(&mut self, tid: Tid) {
        self.ended
            .iter_mut()
            .for_each(|ended| _ = ended.remove(&tid));
    }

    pub fn end(&mut self, tid: Tid) {
        self.threads.remove(&tid);
        self.ended[0].insert(tid);
        if self.ended[0].len() == LINGERING {
            self.ended[1]
                .drain()
                .for_each(|tid| _ = self.threads.remove(&tid));
            self.ended.swap(0, 1);
        }
    }
}
