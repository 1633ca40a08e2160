//! Adding up the samples of `pmu stream --json` and `pmu script --json`.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{Ran, Run, Running};

/// How many of `samples` have `value` under `key`.
pub fn count(samples: &[Value], key: &str, value: impl Into<Value>) -> u64 {
    let value = value.into();
    samples.iter().filter(|sample| sample[key] == value).count() as u64
}

/// The sum of a counter's known deltas, for each thread.
pub fn used_by_thread(samples: &[Value], counter: &str) -> BTreeMap<u64, u64> {
    let mut used = BTreeMap::new();
    for sample in samples {
        let tid = sample["tid"].as_u64().expect("a thread");
        *used.entry(tid).or_default() += sample["counters"][counter]["delta"].as_u64().unwrap_or(0);
    }
    used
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
