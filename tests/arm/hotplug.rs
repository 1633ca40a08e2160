//! Hardware events while CPUs come and go.

use std::process::Stdio;

use pmu_tests::guest::{Burst, arrive_and_cycle, offline, set_online};
use pmu_tests::{Counted, Counting, Run, assert_near, pmu};

use crate::CYCLES;

/// Enough that a burst outlasts the rearming.
const CALLS: u64 = 20_000;

fn nanoseconds(bursts: &[Burst]) -> f64 {
    bursts
        .iter()
        .map(|burst| (burst.end - burst.start) as f64)
        .sum()
}

fn count_over_cycles(flags: &str) -> (Counted, f64) {
    set_online(3, false);
    let counting = Counting::start(pmu("stat -j -C 3 -e cycles").words(flags));
    let bursts = arrive_and_cycle(3, 3, CALLS);
    let [cycles] = Counted::lines(&counting.stop());
    (cycles, nanoseconds(&bursts))
}

/// With the hold, a hardware counter runs before any task does on a returning CPU.
#[test]
fn the_hold_closes_the_gap_of_a_counter() {
    let (cycles, busy) = count_over_cycles("--hotplug-hold 1000");
    assert!(cycles.value_if("exact") >= busy, "{busy} ns: {}", cycles.0);
    assert_eq!(cycles.number("gap-ns"), 0.0);
}

/// Without it, what was counted and the reported gap cover the time in which tasks ran.
#[test]
fn without_the_hold_the_gap_covers_what_is_missing() {
    let (cycles, busy) = count_over_cycles("");
    assert!(
        cycles.value() + cycles.number("gap-ns") >= busy,
        "{busy} ns: {}",
        cycles.0
    );
}

/// With the hold, overflow samples and their counters resume on every return, with no gap.
#[test]
fn the_hold_closes_the_gap_of_a_sampler() {
    set_online(3, false);
    let words =
        format!("stream --json -C 3 -e cycles -c 50000000 --read {CYCLES} --hotplug-hold 1000");
    let mut stream = pmu(&words)
        .args(["--", "sh", "-c", "echo started >&2; cat"])
        .stdin(Stdio::piped())
        .start();
    stream.wait_for("started");
    let bursts = arrive_and_cycle(3, 1, 5 * CALLS);
    let ran = stream.finish().exited(0);
    assert_eq!(ran.summary()["gap_ns"], 0, "{ran}");
    let samples = ran.records("sample");
    for burst in bursts {
        let resumed = samples.iter().any(|sample| {
            (burst.start..burst.end).contains(&sample["time"].as_u64().unwrap())
                && sample["counters"][CYCLES]["delta"].as_u64() > Some(0)
        });
        assert!(resumed, "no sample in {burst:?}: {ran}");
    }
}

/// The driver's `cpus` file still lists an offline CPU 0. pmu counts on the others.
#[test]
fn counting_works_without_cpu_0() {
    let _away = offline(0);
    let words = format!("stat -j -a -e {CYCLES},cpu-clock");
    let ran = pmu(&words).workload("spin 500").succeeds();
    let [cycles, clock] = Counted::lines(&ran);
    assert_near(cycles.value_if("exact"), clock.value() * 1e6, 0.15);
}

/// Sampling the machine needs no CPU 0 either.
#[test]
fn sampling_works_without_cpu_0() {
    let _away = offline(0);
    let words = format!("stream --json -a -e cycles:u -c 50000000 --read {CYCLES}");
    let ran = pmu(&words).workload("spin 500").succeeds();
    let samples = ran.records("sample");
    assert!(
        samples.iter().any(|sample| sample["symbol"] == "spin_here"),
        "{ran}"
    );
    assert!(samples.iter().all(|sample| sample["cpu"] != 0), "{ran}");
}
