//! The workloads' known answers, as perf sees them.

use pmu_tests::{Run, perf, require_root, scratch};

/// Every worker faults exactly as often as asked in `touch_pages`, and has a stack to walk.
#[test]
fn faults_are_exact() {
    require_root!();
    let dir = scratch();
    perf("record -e page-faults -c 1 -g -B -N --no-bpf-event")
        .current_dir(&dir)
        .workload("faults 50 --processes 2 --threads 2")
        .succeeds();
    let script = perf("script -F ip,sym").current_dir(&dir).succeeds();
    let stacks = script.stdout.split("\n\n");
    let there: Vec<_> = stacks.filter(|s| s.contains("touch_pages")).collect();
    assert_eq!(there.len(), 200);
    assert!(there.iter().all(|s| s.contains("fault_in")), "{}", there[0]);
}

/// Workers make exactly the calls asked for, and nothing else calls `getppid`.
#[test]
fn getppid_calls_are_exact() {
    require_root!();
    let ran = perf("stat -x , -e syscalls:sys_enter_getppid")
        .workload("getppid 1001 --processes 2 --threads 2 --step 10")
        .succeeds();
    assert!(ran.stderr.starts_with("4064,"), "{ran}");
}
