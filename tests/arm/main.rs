//! Tests on the kernel's `armv8_pmuv3` driver, over QEMU's emulated PMU.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

pmu_tests::only_in_a_guest!();

mod scheduling;
mod unwinding;
