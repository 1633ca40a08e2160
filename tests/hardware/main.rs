//! Per-command tests that need a core PMU. They run on a host that has one, and in the arm64 guest.
//!
//! They use only `cycles`, the one event that the emulated PMU counts.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use pmu_tests::samples::{count, usual_delta};
use pmu_tests::{Counted, Run, assert_near, despite_a_stall, pmu, scratch};

/// A busy thread's cycles, set against its time, give a frequency that a processor may have.
#[test]
fn cycles_pass_with_time() {
    let ran = pmu("stat -j -e cycles,task-clock")
        .workload("spin 500")
        .succeeds();
    let [cycles, clock] = Counted::lines(&ran);
    let gigahertz = cycles.value() / (clock.value_if("exact") * 1e6);
    assert!((0.2..7.0).contains(&gigahertz), "{ran}");
}

/// Overflows land where the time goes, and a second counter sees the cycles that they stand for.
#[test]
fn overflows_agree_with_a_second_counter() {
    despite_a_stall(|| {
        const PERIOD: u64 = 40_000_000;
        let dir = scratch();
        pmu(&format!("record -c {PERIOD} --read cpu-cycles"))
            .current_dir(&dir)
            .workload("spin 1500")
            .succeeds();
        let ran = pmu("script --json").current_dir(&dir).succeeds();
        let samples = ran.records("sample");
        let (all, hot) = (samples.len() as u64, count(&samples, "symbol", "spin_here"));
        assert!(all >= 10 && hot * 2 > all, "{ran}");
        assert_near(usual_delta(&samples, "cpu-cycles"), PERIOD as f64, 0.25);
    });
}
