//! Measures what a probe adds to time and to each counter, on functions that do nothing.

use pmu_common::calls::{Actions, CallTotals, Execution, lane};

use super::totals::{Amounts, read_sums};
use crate::error::{Refusal, Result};
use crate::symbols::call_sites::CallSite;
use crate::sys::CalibrationCode;

/// The median of the batches is safe from interrupts, and a batch's mean has fractions of an event.
const BATCHES: usize = 21;
const CALLS_IN_A_BATCH: u32 = 8;

/// What one probe adds, for each [`Execution`].
#[derive(Clone, Debug, Default)]
pub struct ProbeCosts(pub [Amounts; Execution::ALL.len()]);

impl ProbeCosts {
    /// The time of the cheapest probe.
    pub fn least_ns(&self) -> u64 {
        self.0[Execution::Emulated as usize][lane::TIME] as u64
    }

    /// The most that the probes add to a lane for each nanosecond that they take.
    pub fn rate(&self, lane: usize) -> f64 {
        let rates = self
            .0
            .iter()
            .map(|cost| cost[lane] / cost[lane::TIME].max(1.0));
        rates.fold(0.0, f64::max)
    }
}

/// The sites in the calibration code, whose functions have the positions from `first` on.
pub fn sites(file: usize, first: usize) -> impl Iterator<Item = CallSite> {
    (first..)
        .zip(CalibrationCode::FUNCTIONS)
        .flat_map(move |(function, code)| {
            let site = |offset, actions, execution| CallSite {
                file,
                offset,
                actions,
                execution,
                function,
                frame_bytes: 0,
            };
            [
                site(code.entry, Actions::ENTER, code.execution),
                site(code.exit, Actions::RETURN, Execution::Return),
            ]
        })
}

/// Calls the functions, which must be probed at no cost so far, and whose `totals` these are.
///
/// From one reading to the next lie the end of one probe and the start of another. All probes
/// start alike, so that is what the first of the two costs.
pub fn measure(code: &CalibrationCode, totals: &[CallTotals]) -> Result<ProbeCosts> {
    let mut batches = CalibrationCode::FUNCTIONS.map(|_| Vec::new());
    // An unannounced context switch spoils a batch's counts.
    for _ in 0..4 * BATCHES {
        for (function, batches) in batches
            .iter_mut()
            .enumerate()
            .filter(|(_, batches)| batches.len() < BATCHES)
        {
            batches.extend(batch(code, function, &totals[function]));
        }
    }
    if batches.iter().any(Vec::is_empty) {
        let (rule, fix) = match totals.iter().all(|totals| totals.calls.get() > 0) {
            true => (
                "the counters cannot be read at a probe",
                "count fewer events, or stop other profilers",
            ),
            false => (
                "a probe in pmu's own code does not fire",
                "`pmu doctor` tells more",
            ),
        };
        return Err(Refusal::new("uprobes", rule, fix).into());
    }
    let [emulated, stepped, nesting] = batches.map(|batches| -> Amounts {
        std::array::from_fn(|lane| {
            let mut means = Vec::from_iter(batches.iter().map(|means| means[lane]));
            means.sort_by(f64::total_cmp);
            means[means.len() / 2]
        })
    });
    let returning = std::array::from_fn(|lane| (nesting[lane] - 2.0 * emulated[lane]).max(0.0));
    Ok(ProbeCosts([emulated, stepped, returning]))
}

/// The mean amounts of a few calls, if all were counted.
fn batch(code: &CalibrationCode, function: usize, totals: &CallTotals) -> Option<Amounts> {
    let read = || {
        (
            totals.calls.get(),
            totals.uncounted.get(),
            read_sums(&totals.sum),
        )
    };
    let (calls, uncounted, before) = read();
    (0..CALLS_IN_A_BATCH).for_each(|_| code.call(function));
    let after = read();
    (after.0 - calls == u64::from(CALLS_IN_A_BATCH) && after.1 == uncounted).then(|| {
        std::array::from_fn(|lane| (after.2[lane] - before[lane]) / f64::from(CALLS_IN_A_BATCH))
    })
}
