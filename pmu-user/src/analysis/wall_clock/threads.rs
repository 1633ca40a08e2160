//! The answer: threads with their parts and functions, and the same as a profile.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::Serialize;

use crate::analysis::profile::{CodeLabel, Profile};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::record::{Task, Waker};

/// The event of all threads' time, but for that of idle pools.
pub const EVENT: &str = "wall-clock";
/// The event of that.
pub const IDLE_EVENT: &str = "wall-clock-idle";

/// A part of a thread's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Running,
    Runnable,
    Sleeping,
    Uninterruptible,
    Unknown,
}

impl Part {
    pub const ALL: [Self; 5] = [
        Self::Running,
        Self::Runnable,
        Self::Sleeping,
        Self::Uninterruptible,
        Self::Unknown,
    ];

    /// The frame that stands for it in a stack.
    pub fn marker(self) -> &'static str {
        match self {
            Self::Running => "[running]",
            Self::Runnable => "[runnable]",
            Self::Sleeping => "[sleeping]",
            Self::Uninterruptible => "[uninterruptible]",
            Self::Unknown => "[unknown state]",
        }
    }
}

/// A thread's time in one part and function.
#[derive(Clone, Debug)]
pub struct Row {
    pub part: Part,
    /// The innermost function that is the program's own, and not the system's.
    pub function: Option<CodeLabel>,
    /// What that had called, if the thread was blocked.
    pub call: Option<CodeLabel>,
    pub ns: u64,
    /// How many waits ended there.
    pub waits: u64,
    /// With the time that each ended, the most first.
    pub wakers: Vec<(Waker, u64)>,
}

pub struct ThreadLife {
    pub task: Task,
    pub comm: Option<String>,
    /// The longest first.
    pub rows: Vec<Row>,
    /// Threads that have the same number do little but sleep, all in one place.
    pub idle_pool: Option<usize>,
}

impl ThreadLife {
    pub fn life_ns(&self) -> u64 {
        (self.rows.iter()).fold(0, |sum, row| sum.saturating_add(row.ns))
    }

    pub fn part_ns(&self, part: Part) -> u64 {
        let rows = self.rows.iter().filter(|row| row.part == part);
        rows.fold(0, |sum, row| sum.saturating_add(row.ns))
    }

    fn add(&mut self, rows: Vec<Row>) {
        let place = |row: &Row| (row.part, row.function.clone(), row.call.clone());
        self.rows.extend(rows);
        self.rows.sort_by_cached_key(place);
        self.rows.dedup_by(|row, sum| {
            let is_same = place(row) == place(sum);
            if is_same {
                sum.ns = sum.ns.saturating_add(row.ns);
                sum.waits = sum.waits.saturating_add(row.waits);
                let mut wakers = BTreeMap::<_, u64>::new();
                for &(waker, ns) in sum.wakers.iter().chain(&row.wakers) {
                    let total = wakers.entry(waker).or_default();
                    *total = total.saturating_add(ns);
                }
                sum.wakers = Vec::from_iter(wakers);
                sum.wakers.sort_by_key(|&(_, ns)| Reverse(ns));
            }
            is_same
        });
        self.rows.sort_by_key(|row| Reverse(row.ns));
    }

    /// The row that it idles in, if it does.
    pub(super) fn idles_in(&self) -> Option<&Row> {
        let life = self.life_ns();
        self.rows.first().filter(|row| {
            row.part == Part::Sleeping
                && row.ns >= life / 10 * 9
                && self.part_ns(Part::Running) <= life / 100
        })
    }
}

pub struct WallClock {
    /// Those that wanted a CPU or a disk the longest come first, and idle pools last.
    pub threads: Vec<ThreadLife>,
    /// Of [`EVENT`] and [`IDLE_EVENT`]. A stack that is not running has its part's marker inside its
    /// user frames.
    pub profile: Profile,
}

impl WallClock {
    pub(super) fn new(mut threads: Vec<ThreadLife>, profile: Profile) -> Self {
        threads.sort_by_cached_key(|thread| {
            let busy = thread.life_ns() - thread.part_ns(Part::Sleeping).min(thread.life_ns());
            (thread.idle_pool, Reverse(busy), thread.task)
        });
        Self { threads, profile }
    }

    /// For a view of [`EVENT`] alone: how many threads that lacks, if any.
    pub fn idle_left_out(&self) -> Option<Diagnostic> {
        let idle = (self.threads.iter()).filter(|thread| thread.idle_pool.is_some());
        let count = Some(idle.count()).filter(|&count| count > 0)?;
        let cause = format!("{count} idle threads are left out");
        Some(
            Diagnostic::new(DiagnosticKind::Target, cause)
                .fix(format!("--weight {IDLE_EVENT} has them")),
        )
    }

    /// Adds the time of another recording. A thread that is idle in only one keeps two lives.
    pub fn merge(mut self, other: Self) -> Self {
        let mut lives = BTreeMap::new();
        for thread in self.threads.into_iter().chain(other.threads) {
            match lives.entry((thread.idle_pool.is_some(), thread.task, thread.comm.clone())) {
                Entry::Vacant(free) => _ = free.insert(thread),
                Entry::Occupied(mut known) => known.get_mut().add(thread.rows),
            }
        }
        let (mut threads, mut pools) = (Vec::from_iter(lives.into_values()), BTreeMap::new());
        for thread in threads
            .iter_mut()
            .filter(|thread| thread.idle_pool.is_some())
        {
            let place = (thread.rows.first()).map(|row| (row.function.clone(), row.call.clone()));
            let next = pools.len();
            thread.idle_pool = Some(*pools.entry(place).or_insert(next));
        }
        self.profile.merge(&other.profile);
        Self::new(threads, self.profile)
    }
}
