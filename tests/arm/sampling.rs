//! The arm64 BPF programs, run by the PMU's overflow interrupt.

use pmu_tests::samples::{delta, usual_delta};
use pmu_tests::{Run, assert_near, despite_a_stall, pmu, scratch};
use serde_json::Value;

use crate::CYCLES;

/// Overflows land where the time goes, with stacks, and a second counter adds up to that time.
#[test]
fn overflows_carry_stacks_and_counters() {
    despite_a_stall(|| {
        let ran = pmu(&format!(
            "stream --json -g -e cycles -c 50000000 --read {CYCLES},task-clock"
        ))
        .workload("spin 2000 --cpu 1")
        .succeeds();
        let samples = ran.records("sample");
        let calls = |sample: &&Value| {
            let mut stack = sample["stack"].as_array().into_iter().flatten();
            sample["symbol"] == "spin_here" && stack.any(|frame| frame["symbol"] == "main")
        };
        assert!(samples.iter().filter(calls).count() >= 10, "{ran}");
        let is_read = |counter| samples.iter().all(|it| delta(it, counter).is_some());
        assert!(is_read(CYCLES) && is_read("task-clock"), "{ran}");
        let cycles = usual_delta(&samples, CYCLES);
        assert_near(cycles, usual_delta(&samples, "task-clock"), 0.15);
        assert!(cycles * samples.len() as f64 > 1.5e9, "{ran}");
    });
}

/// Counters that would not fit beside the sampler are refused, not multiplexed.
#[test]
fn too_many_counters_to_read_are_refused() {
    let read: Vec<_> = (0..7)
        .map(|n| format!("armv8_pmuv3/cpu_cycles,name=c{n}/"))
        .collect();
    let ran = pmu("stream -e cycles --read")
        .arg(read.join(","))
        .workload("spin 1")
        .exits(2);
    assert!(ran.stderr.contains("counter"), "{ran}");
}

/// Samplers that take turns on the counters are named in the report, and one that fits is not.
#[test]
fn a_recording_keeps_its_multiplexing() {
    let crowd = (0..14).map(|n| format!("armv8_pmuv3/cpu_cycles,name=c{n}/u"));
    let crowd = crowd.collect::<Vec<_>>().join(",");
    for source in ["", "--no-bpf"] {
        let dir = scratch();
        let record = |events: &str| {
            pmu(&format!("record {source} -c 200000000 -e {events}"))
                .current_dir(&dir)
                .workload("spin 600 --processes 2")
                .succeeds();
            let script = pmu("script --json").current_dir(&dir).succeeds();
            script.records("multiplexed")
        };
        assert_eq!(record("cycles:u"), [] as [Value; 0]);
        let shares = record(&crowd);
        let share = |line: &Value| {
            line["running_ns"].as_f64().unwrap() / line["enabled_ns"].as_f64().unwrap()
        };
        assert_eq!(shares.len(), 14);
        // Seven counters are busy all the time.
        assert_near(shares.iter().map(share).sum(), 7.0, 0.15);
        let report = pmu("report").current_dir(&dir).succeeds();
        assert!(report.stdout.contains("c13 was multiplexed"), "{report}");
    }
}

/// Every page fault of a forking command is in the recording.
#[test]
fn a_recording_has_every_fault() {
    let dir = scratch();
    pmu("record -e page-faults:u -c 1")
        .current_dir(&dir)
        .workload("faults 250 --processes 2")
        .succeeds();
    let mut samples = pmu("script --json")
        .current_dir(&dir)
        .succeeds()
        .records("sample");
    samples.retain(|sample| sample["symbol"] == "touch_pages");
    assert_eq!(samples.len(), 500);
}

/// Cycles fall within `spin_here`'s loop, whose every word is decoded.
#[test]
fn a_function_is_annotated() {
    let dir = scratch();
    let mut record = pmu("record -e cycles:u -c 5000000");
    record.current_dir(&dir).workload("spin 300").succeeds();
    let ran = pmu("annotate --json spin_here")
        .current_dir(&dir)
        .succeeds();
    let all = ran.json()["instructions"].as_array().unwrap().clone();
    let text = |each: &Value| each["text"].as_str().unwrap().to_owned();
    assert!(all.iter().any(|each| text(each) == "ret"), "{ran}");
    assert!(
        !all.iter().any(|each| text(each).starts_with(".inst")),
        "{ran}"
    );
    let jumps = all.iter().filter(|each| each["refers_to"].is_null());
    let targets = Vec::from_iter(jumps.filter_map(|each| each.get("target")));
    let is_marked =
        |target| (all.iter()).any(|at| at["address"] == target && at["jump_target"] == true);
    assert!(
        !targets.is_empty() && targets.into_iter().cloned().all(is_marked),
        "{ran}"
    );
    let samples = all.iter().map(|each| each["samples"].as_u64().unwrap());
    assert_eq!(ran.json()["events"][0]["samples"], samples.sum::<u64>());
}
