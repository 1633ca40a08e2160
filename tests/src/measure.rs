//! Reading the clock that pmu uses, and comparing a figure with its known answer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The time on `CLOCK_MONOTONIC`.
pub fn now() -> Duration {
    let time = clock_gettime(ClockId::Monotonic);
    time.try_into().expect("a time since boot")
}

/// Whether `seen` is off `wanted` by less than the share `tolerance`.
pub fn is_near(seen: f64, wanted: f64, tolerance: f64) -> bool {
    (seen / wanted - 1.0).abs() < tolerance
}

/// Asserts [`is_near`].
#[track_caller]
pub fn assert_near(seen: f64, wanted: f64, tolerance: f64) {
    assert!(
        is_near(seen, wanted, tolerance),
        "{seen} is not within {tolerance} of {wanted}"
    );
}

/// Runs a check that sets an emulated counter against a clock. A host that stops the guest between
/// the two readings spoils it, so a failure is forgiven if two more runs in a row pass.
pub fn despite_a_stall(check: impl Fn()) {
    if catch_unwind(AssertUnwindSafe(&check)).is_err() {
        check();
        check();
    }
}
