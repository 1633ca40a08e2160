//! Waits in the Firefox Profiler's terms, in which every sample weighs a whole number of intervals.

use crate::record::{Time, Wait};

/// Turns one thread's waits into weights. What is short of an interval is kept for its next wait.
#[derive(Default)]
pub struct WaitWeights {
    left_over_ns: u64,
}

impl WaitWeights {
    /// A sample where the wait begins and one where it ends, so that the track shows its length.
    pub fn of(
        &mut self,
        wait: Wait,
        ns: u64,
        interval: u64,
    ) -> impl Iterator<Item = (Time, i32)> + use<> {
        let (ns, interval) = (ns.saturating_add(self.left_over_ns), interval.max(1));
        self.left_over_ns = ns % interval;
        let weight = i32::try_from(ns / interval).unwrap_or(i32::MAX);
        let samples = [(wait.start, weight.min(1)), (wait.end, weight - 1)];
        samples.into_iter().filter(|&(_, weight)| weight > 0)
    }
}
