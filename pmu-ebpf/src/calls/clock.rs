//! The time and the counts of a thread or a goroutine, as they would be without the probes.

use pmu_common::accounting::{MAX_COUNTERS, Missing, ThreadCounts, ThreadKey, Word};
use pmu_common::calls::{FRACTION_BITS, LANES, Lanes, lane};

use super::maps::{Key, Kind, Owner, State};
use crate::counters::CpuCounters;
use crate::kernel::{Task, now};
use crate::maps::ThisCpu;

#[repr(C)]
pub struct Clock {
    /// The amounts at its latest probe. Only their differences mean anything.
    pub now: Lanes,
    /// How often the counts have skipped something.
    pub breaks: Word,
    /// Only a thread's: the goroutine that it runs, or 0.
    goroutine: Word,
    /// Only a thread's: how much of its counts is accounted for.
    seen: Lanes,
}

// SAFETY: it is made of words, and `Key::get` checks its size.
unsafe impl State for Clock {}

/// How many lanes are in use.
#[inline(always)]
pub fn lanes() -> usize {
    lane::COUNTERS + config!(counters) as usize
}

/// Calls `work` with each lane from `first` up to `end`, in a loop that the verifier can bound.
#[inline(always)]
pub fn each_lane(first: usize, end: usize, mut work: impl FnMut(usize)) {
    for lane in first..LANES {
        if lane >= end {
            break;
        }
        work(lane);
    }
}

impl Clock {
    #[inline(always)]
    pub fn of(owner: Owner) -> Option<&'static Self> {
        Key::new(Kind::Clock, owner, 0).get_or_create()
    }

    /// Reads the time.
    #[inline(always)]
    pub fn tick(&self) {
        let probes = self.now[lane::PROBE_TIME].get();
        self.now[lane::TIME].set((now() << FRACTION_BITS).wrapping_sub(probes));
    }

    /// Adds what this thread has used since its last probe, to it and to its goroutine.
    #[inline(never)]
    pub fn count(&self, task: Task, counts: &ThreadCounts) {
        let mut totals = [0; MAX_COUNTERS];
        let is_whole = read_counters(task, counts, &mut totals) == Some(Missing::default());
        let goroutine = match self.goroutine.get() {
            0 => None,
            address => Key::new(Kind::Clock, Owner::goroutine(address, task), 0).get::<Self>(),
        };
        if let Some(goroutine) = goroutine {
            goroutine.advance(&totals, &self.seen, is_whole);
        }
        self.advance(&totals, &self.seen, is_whole);
        each_lane(lane::COUNTERS, lanes(), |lane| {
            self.seen[lane].set(totals[lane - lane::COUNTERS] << FRACTION_BITS);
        });
    }

    #[inline(always)]
    fn advance(&self, totals: &[u64; MAX_COUNTERS], seen: &Lanes, is_whole: bool) {
        self.breaks.add((!is_whole).into());
        each_lane(lane::COUNTERS, lanes(), |lane| {
            let total = totals[lane - lane::COUNTERS] << FRACTION_BITS;
            self.now[lane].add(total.wrapping_sub(seen[lane].get()));
        });
    }

    /// This thread runs the goroutine at `address` from now on, or with 0 none.
    #[inline(always)]
    pub fn run(&self, address: u64) {
        self.goroutine.set(address);
    }

    /// This thread turns out to run `goroutine`. If that is news, its `clock` has missed something.
    #[inline(always)]
    pub fn find_running(&self, goroutine: Owner, clock: &Self) {
        if config!(counters) != 0 && self.goroutine.get() != goroutine.address {
            self.run(goroutine.address);
            clock.breaks.add(1);
        }
    }

    #[inline(always)]
    pub fn take_out_time(&self, cost: &Lanes) {
        self.now[lane::PROBE_TIME].add(cost[lane::TIME].get());
    }

    /// Takes `cost` out of what this thread uses next.
    #[inline(always)]
    pub fn take_out_counts(&self, cost: &Lanes) {
        each_lane(lane::COUNTERS, lanes(), |lane| {
            self.seen[lane].add(cost[lane].get())
        });
    }
}

#[inline(always)]
fn read_counters(
    task: Task,
    counts: &ThreadCounts,
    totals: &mut [u64; MAX_COUNTERS],
) -> Option<Missing> {
    let cpu = ThisCpu::get()?;
    let counters = CpuCounters::of(cpu)?;
    Some((cpu.slot.accounting).running_totals(&counters, ThreadKey(task.0), counts, totals))
}
