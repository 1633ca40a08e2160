//! `-g` on this kernel.

use pmu_tests::stacks::{Stacks, assert_deep_stacks, deep_path, finished_in_bpf};
use pmu_tests::{Run, pmu, require_root, scratch};

/// Stacks cross a signal, libc, 300 frames and one of 40 KiB, in the recorder and then in BPF.
#[test]
fn deep_stacks_are_whole() {
    require_root!();
    let (ran, stacks) = assert_deep_stacks("-e page-faults:u -c 1", 1500, 300);
    assert!(stacks.count(|stack| stack.ends_with(";fault_in_handler;")) > 10);
    assert!(finished_in_bpf(&ran) > 0, "{ran}");
}

/// The same holds with the kernel's copies, which have room for fewer frames.
#[test]
fn deep_stacks_are_whole_without_bpf() {
    require_root!();
    assert_deep_stacks("--no-bpf -e cpu-clock:u -F 300", 700, 50);
}

/// And for an event that comes in bursts, whose copies the kernel sends to a second ring.
#[test]
fn a_software_events_stacks_are_whole_without_bpf() {
    require_root!();
    let dir = scratch();
    let mut record = pmu("record --no-bpf -g -e page-faults:u -c 1 --");
    let ran = record
        .arg(deep_path())
        .words("500 50 signal")
        .current_dir(&dir)
        .succeeds();
    assert!(ran.stderr.contains(" 0 lost"), "{ran}");
    let stacks = Stacks::of(pmu("").current_dir(&dir));
    let in_handler = |stack: &str| stack.ends_with(";fault_in_handler;");
    let whole = stacks.count(|stack| in_handler(stack) && stack.contains(";_start;"));
    assert!(whole > 0 && whole * 2 > stacks.count(in_handler), "{whole}");
}
