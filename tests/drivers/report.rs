//! Reports of recordings from a hybrid machine.

use pmu_tests::{Run, is_near, pmu, run_on, scratch};

/// Each kind of core has a table under its PMU's name, with the true IPC.
fn a_hybrids_tables_are_named_by_pmu() {
    let dir = scratch();
    pmu("record -e cycles -c 2000000 --read instructions")
        .workload("spin 200 --cpu 0,2 --rounds 2")
        .current_dir(&dir)
        .succeeds();
    let mut report = pmu("report --json --sort comm");
    let report = report.current_dir(&dir).succeeds().json();
    for name in ["cpu_core/cycles/", "cpu_atom/cycles/"] {
        let mut events = report["events"].as_array().unwrap().iter();
        let event = events.find(|event| event["event"] == name);
        let ipc = event.and_then(|event| event["ratios"]["IPC"].as_f64());
        assert!(ipc.is_some_and(|ipc| is_near(ipc, 2.0, 0.25)), "{report}");
    }
}
run_on!(a_hybrids_tables_are_named_by_pmu: alderlake_6_12);
