//! Tests on the kernel's `armv8_pmuv3` driver, over QEMU's emulated PMU.
//!
//! That PMU has a cycle counter and six general ones. Each counts one cycle a nanosecond, so a
//! clock is the known answer.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod counting;
mod hotplug;
mod sampling;
mod scheduling;
mod unwinding;

pmu_tests::only_in_a_guest!();

const CYCLES: &str = "armv8_pmuv3/cpu_cycles/";
