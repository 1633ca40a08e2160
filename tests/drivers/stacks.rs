//! Unwinding in real NMIs.

use pmu_tests::guest::hide_kernel_symbols;
use pmu_tests::run_on;
use pmu_tests::stacks::{assert_deep_stacks, finished_in_bpf};

/// With the default event, which is precise, and with plain cycles.
fn deep_stacks_are_whole_in_an_nmi() {
    hide_kernel_symbols();
    for event in ["", "-e cycles"] {
        let (ran, _) = assert_deep_stacks(&format!("{event} -F 300"), 1000, 300);
        assert!(finished_in_bpf(&ran) > 0, "{ran}");
    }
}
run_on!(deep_stacks_are_whole_in_an_nmi: zen4_6_1, zen4_6_12, spr_6_12);
