//! `-g` on this kernel.

use pmu_tests::require_root;
use pmu_tests::stacks::{assert_deep_stacks, finished_in_bpf};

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
