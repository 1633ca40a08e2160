//! Adding up the samples of `pmu stream --json` and `pmu script --json`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::guest::in_guest;
use crate::{Ran, Run, Running, announce};

/// How many of `samples` have `value` under `key`.
pub fn count(samples: &[Value], key: &str, value: impl Into<Value>) -> u64 {
    let value = value.into();
    samples.iter().filter(|sample| sample[key] == value).count() as u64
}

/// What a counter gained in a sample, if that is known.
pub fn delta(sample: &Value, counter: &str) -> Option<u64> {
    sample["counters"][counter]["delta"].as_u64()
}

/// The sum of a counter's known deltas, for each thread.
pub fn used_by_thread(samples: &[Value], counter: &str) -> BTreeMap<u64, u64> {
    let mut used = BTreeMap::new();
    for sample in samples {
        let tid = sample["tid"].as_u64().expect("a thread");
        *used.entry(tid).or_default() += delta(sample, counter).unwrap_or(0);
    }
    used
}

/// The mean of a counter's deltas, less the three largest.
///
/// On a busy host, a counter of QEMU's Arm PMU now and then leaps ahead. The likely cause is that
/// its timer can fire within an exception return, which resets the counters.
pub fn usual_delta(samples: &[Value], counter: &str) -> f64 {
    let or_nothing = |sample| delta(sample, counter).unwrap_or(0);
    let mut deltas = Vec::from_iter(samples.iter().map(or_nothing));
    deltas.sort_unstable();
    deltas.truncate(deltas.len().saturating_sub(3));
    deltas.iter().sum::<u64>() as f64 / deltas.len() as f64
}

/// The threads whose deltas cannot add up, because the kernel left a switch to them unannounced.
///
/// Some hosts do that now and then. The guests' kernels never do, so there it excuses no thread.
/// Hand the result to [`until_none_is_excused`].
pub fn excused_threads(samples: &[Value]) -> BTreeSet<u64> {
    let is_absent = |counter: &Value| counter["absent"].is_string();
    let has_absent = |sample: &&Value| {
        let counters = sample["counters"].as_object();
        counters.is_some_and(|counters| counters.values().any(is_absent))
    };
    let excused = samples.iter().filter(has_absent).filter(|_| !in_guest());
    excused
        .filter_map(|sample| sample["tid"].as_u64())
        .collect()
}

/// Runs a check, which gives the threads that it excused, until it has held with no excuse at all.
///
/// Every run must pass, and each further one is reported.
#[track_caller]
pub fn until_none_is_excused(check: impl Fn() -> BTreeSet<u64>) {
    const MOST_RUNS: usize = 12;
    for _ in 0..MOST_RUNS {
        match check().len() {
            0 => return,
            threads => announce(&format!(
                "retried: switches of {threads} threads were unannounced"
            )),
        }
    }
    panic!("each of {MOST_RUNS} runs had to excuse a thread");
}

/// A `pmu stream` or `pmu record` that samples until it is told to stop.
pub struct Sampling(pub Running);

impl Sampling {
    /// Returns once `pmu`, which has no command yet, has started its events.
    #[track_caller]
    pub fn start(pmu: &mut Command) -> Self {
        let shell = ["--", "sh", "-c", "echo sampling has begun >&2; exec cat"];
        let mut running = pmu.args(shell).stdin(Stdio::piped()).start();
        running.wait_for("sampling has begun");
        Self(running)
    }

    /// Ends the sampling, which must succeed.
    #[track_caller]
    pub fn stop(self) -> Ran {
        self.0.finish().exited(0)
    }
}
