//! Unwinding in real NMIs.

use pmu_tests::guest::hide_kernel_symbols;
use pmu_tests::run_on;
use pmu_tests::stacks::{assert_deep_stacks, finished_in_bpf};

/// With the default event: plain cycles on the first machine, then IBS and PEBS.
fn deep_stacks_are_whole_in_an_nmi() {
    hide_kernel_symbols();
    let (ran, _) = assert_deep_stacks("-F 200", 1000, 300);
    assert!(finished_in_bpf(&ran) > 100, "{ran}");
}
run_on!(deep_stacks_are_whole_in_an_nmi: zen4_6_1, zen4_6_12, spr_6_12);
