//! Names after records of processes and mappings were lost.

use std::process::Stdio;

use pmu_tests::{Run, Signal, require_root, wait_until};

use super::lab::{FAULTS, Lab, PAGES, assert_faults_in};

/// An `exec` that the stopped recorder missed lends the old program's names to nothing, though both
/// programs have the same addresses. The new one has its own once its mappings have been read.
#[test]
fn a_missed_exec_leaves_no_old_names() {
    require_root!();
    let lab = Lab::new();
    lab.sh("for name in before latter; do gcc -O2 -g -no-pie -DNAME=$name -o $name storm.c; done");
    // On one CPU, the records of the `exec` meet the ring that is full.
    let cpu = format!("{}", rustix::thread::sched_getcpu());
    let mut record = lab.pmu(FAULTS);
    record
        .words("-- taskset -c")
        .arg(cpu)
        .words("./before ./latter");
    let mut record = record.stdin(Stdio::piped()).start();
    let has = |text| lab.pmu("script --json").run().stdout.matches(text).count();
    wait_until("the first program", || {
        has(r#""symbol":"before""#) >= PAGES && lab.path("first-ran").exists()
    });
    record.signal(Signal::STOP);
    let state = format!("/proc/{}/status", record.pid());
    wait_until("the stop", || {
        std::fs::read_to_string(&state)
            .unwrap()
            .contains("State:\tT")
    });
    record.send_line("");
    wait_until("the second program", || lab.path("second-ran").exists());
    record.signal(Signal::CONT);
    wait_until("its names", || {
        record.send_line("");
        has(r#""symbol":"latter""#) >= PAGES
    });
    record.finish().exited(0);
    let lines = lab.script("");
    assert!(lines.summary()["lost_side_band"].as_u64() > Some(0));
    assert_faults_in(&lines, "before");
}
