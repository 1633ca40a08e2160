//! Programs that the kernel takes all events from. A host may not honour their bit; a guest does.

use pmu_tests::guest::Setting;
use pmu_tests::{Counted, Run, Unprivileged, pmu, scratch, tool, workload_path};

/// A folder whose `./raised` is the workload, setgid to another group.
fn with_setgid_workload() -> tempfile::TempDir {
    let dir = scratch();
    tool("install", "-g 65534 -m 2755")
        .args([workload_path(), dir.path().join("raised")])
        .succeeds();
    dir
}

/// A setgid command, or a busy setgid child, makes a count partial.
#[test]
fn counts_that_a_setgid_program_sheds_are_partial() {
    let dir = with_setgid_workload();
    let direct = ["./raised", "faults", "100"];
    for command in [direct, ["sh", "-c", "./raised spin 2500; true"]] {
        let mut stat = pmu("stat -j -e page-faults --");
        let ran = stat.args(command).current_dir(&dir).succeeds();
        let [line] = Counted::lines(&ran);
        assert_eq!(line.text("status"), "partial", "{ran}");
        assert!(line.text("reason").contains("setgid"), "{ran}");
    }
}

/// So does a program that its user may run but not read.
#[test]
fn counts_of_an_unreadable_program_are_partial() {
    let _upstream = Setting::sysctl("kernel.perf_event_paranoid", "2");
    let user = Unprivileged::new();
    tool("chmod", "711")
        .arg(user.home().join("workload"))
        .succeeds();
    let ran = user
        .pmu("stat -j -e page-faults -- ./workload faults 5000")
        .succeeds();
    let [line] = Counted::lines(&ran);
    assert!(line.value_if("partial") < 5000.0, "{ran}");
    assert!(line.text("reason").contains("cannot be read"), "{ran}");
}

/// Sampling names a setgid child once, and no other program.
#[test]
fn a_setgid_program_is_named_as_not_sampled() {
    let dir = with_setgid_workload();
    let script = "./raised faults 10; sleep 0; ./raised faults 10; true";
    let mut record = pmu("record -e page-faults -c 1000 -- sh -c");
    let ran = record.arg(script).current_dir(&dir).succeeds();
    assert_eq!(ran.stderr.matches("not sampled").count(), 1, "{ran}");
    assert!(ran.stderr.contains("raised and its children"), "{ran}");
}
