//! Unwinding with arm64's registers.

use pmu_tests::stacks::{assert_deep_stacks, finished_in_bpf};
use pmu_tests::{Run, pmu, scratch};

/// A fault in a leaf function unwinds through its caller and libc to the program's entry.
#[test]
fn stacks_reach_the_entry_point() {
    let dir = scratch();
    let mut record = pmu("record -e page-faults:u -c 1 --call-graph dwarf");
    record
        .current_dir(&dir)
        .workload("faults 50 --rounds 1")
        .succeeds();
    let mut samples = pmu("script --json --no-inline")
        .current_dir(&dir)
        .succeeds()
        .records("sample");
    samples.retain(|sample| sample["symbol"] == "touch_pages");
    assert_eq!(samples.len(), 50);
    for sample in samples {
        let stack = sample["stack"].as_array().unwrap();
        assert_eq!(stack[1]["symbol"], "fault_in");
        assert_eq!(stack.last().unwrap()["symbol"], "_start", "{sample}");
    }
}

/// Stacks cross a signal, libc, 300 frames and one of 40 KiB, in the recorder and then in BPF.
#[test]
fn deep_stacks_are_whole() {
    let (ran, stacks) = assert_deep_stacks("-e page-faults:u -c 1", 1500, 300);
    assert!(stacks.count(|stack| stack.ends_with(";fault_in_handler;")) > 10);
    assert!(finished_in_bpf(&ran) > 0, "{ran}");
}

/// The same holds in the PMU's interrupt.
#[test]
fn deep_stacks_of_cycles_are_whole() {
    let (ran, _) = assert_deep_stacks("-e cycles -F 400", 1500, 300);
    assert!(finished_in_bpf(&ran) > 0, "{ran}");
}
