//! The sums of a function's calls, and what BPF needs in order to make them.

use super::histogram::BUCKETS;
use super::site::Execution;
use crate::accounting::{MAX_COUNTERS, Word};

/// The positions in [`Lanes`].
pub mod lane {
    /// Nanoseconds, without those of the probes.
    pub const TIME: usize = 0;
    /// The nanoseconds of the probes.
    pub const PROBE_TIME: usize = 1;
    /// The first counter, without what the probes add to it.
    pub const COUNTERS: usize = 2;
}

/// How many amounts are measured.
pub const LANES: usize = lane::COUNTERS + MAX_COUNTERS;
/// Amounts are signed fixed-point numbers, because a probe may cost a fraction of an event.
pub const FRACTION_BITS: u32 = 8;
/// The amounts of a call, by [`lane`].
pub type Lanes = [Word; LANES];

/// A sum of amounts, which outgrows a word in days if many threads add to it.
#[derive(Debug)]
#[repr(C)]
pub struct Sum {
    /// Its lower 64 bits, as a signed number.
    pub low: Word,
    /// How often those have overflowed upward, less how often downward.
    pub overflows: Word,
}

/// What one function's calls add up to. All CPUs change it, atomically.
#[derive(Debug)]
#[repr(C, align(64))]
pub struct CallTotals {
    /// How often it was entered.
    pub calls: Word,
    /// Calls whose end cannot be seen, because they left by an unknown jump.
    pub left: Word,
    /// Calls that were not followed, for lack of room.
    pub dropped: Word,
    /// Calls that returned, but during which the counters did not always run.
    pub uncounted: Word,
    /// The nanoseconds of the shortest call with their bits inverted, so that 0 is none.
    pub inverted_min: Word,
    /// Those of the longest.
    pub max: Word,
    /// The sum over the calls that returned.
    pub sum: [Sum; LANES],
    /// The part of that which is there twice, because a call was inside another of the function.
    pub nested: [Sum; LANES],
    /// The calls that returned, by their time.
    pub histogram: [CallBucket; BUCKETS],
}

/// The calls that took about the same time.
#[derive(Debug)]
#[repr(C)]
pub struct CallBucket {
    /// How many there were.
    pub calls: Word,
    /// The nanoseconds that were taken out of them for their probes.
    pub probe_ns: Word,
}

/// What userspace tells the programs while they run.
#[derive(Debug)]
#[repr(C)]
pub struct CallControl {
    /// 0 while probes are being placed or removed, and so do nothing.
    pub enabled: Word,
    /// What one probe adds, for each [`Execution`].
    pub costs: [Lanes; Execution::ALL.len()],
    /// What a process's first single step adds besides: it faults in the page for the copies.
    pub first_step: Lanes,
}
