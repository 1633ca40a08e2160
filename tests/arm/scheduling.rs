//! The planner held against the kernel's `armv8_pmuv3` driver, on QEMU's emulated PMU.

use pmu_tests::guest::online_cpus;
use pmu_tests::{RawEvent, Run, pmu};

/// Six general counters and the cycle counter are found, and so is a pinned event on one of them.
#[test]
fn the_drivers_counters_are_measured() {
    let free = pmu("doctor").succeeds();
    assert!(
        free.stdout.contains("6 general and 1 fixed, all free"),
        "{free}"
    );
    let group = "-e {cycles,r1,r2,r3,r4,r5,r6}";
    let coverage = || {
        pmu(&format!("plan --json --measure {group}"))
            .succeeds()
            .json()["events"][0]["coverage"]
            .clone()
    };
    let status = || {
        pmu(&format!("stat -j {group}"))
            .workload("spin 20")
            .succeeds()
            .stat_lines()[0]["status"]
            .clone()
    };
    assert_eq!((coverage(), status()), (1.0.into(), "exact".into()));
    let _hog = RawEvent::hog(0x10, 1, online_cpus());
    assert_eq!((coverage(), status()), (0.0.into(), "not-counted".into()));
}
