//! `pmu doctor` on the machine that runs the tests.

use pmu_tests::{Run, Unprivileged, pmu, require_root, scratch};
use serde_json::Value;

fn checks(report: &Value) -> Vec<&Value> {
    let sections = report["sections"].as_array().unwrap();
    sections
        .iter()
        .flat_map(|section| section["checks"].as_array().unwrap())
        .collect()
}

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    checks(report)
        .into_iter()
        .find(|check| check["name"] == name)
        .expect(name)
}

/// Root has BPF and whole CPUs. Another user does not, and whatever is amiss comes with a fix.
#[test]
fn rights_are_reported_with_their_fixes() {
    require_root!();
    let root = pmu("doctor --json").succeeds().json();
    for name in ["whole CPUs", "BPF", "hotplug"] {
        assert_eq!(check(&root, name)["status"], "ok", "{root}");
    }
    let user = Unprivileged::new().pmu("doctor --json").succeeds().json();
    assert_eq!(check(&user, "BPF")["status"], "missing", "{user}");
    for check in checks(&root).into_iter().chain(checks(&user)) {
        assert_eq!(check["status"] != "ok", check["fix"].is_string(), "{check}");
    }
}

/// A snapshot plans as the machine itself does, and is never written over another.
#[test]
fn a_snapshot_stands_for_the_machine() {
    let dir = scratch();
    let run = |words: &str| pmu(words).current_dir(&dir).run();
    run("doctor --snapshot saved").exited(0);
    let plan = "plan --json -e cycles,instructions,page-faults";
    let saved = run(&format!("{plan} --sysfs saved")).exited(0);
    assert_eq!(saved.json(), run(plan).exited(0).json());
    let watchdog = std::fs::read_to_string(dir.path().join("saved/nmi_watchdog")).unwrap();
    let real = std::fs::read_to_string("/proc/sys/kernel/nmi_watchdog");
    assert_eq!(watchdog, real.unwrap_or("0\n".into()));
    assert!(
        run("doctor --snapshot saved")
            .exited(2)
            .stderr
            .contains("not empty")
    );
}

/// Page faults are counted, sampled and read to within 1% of their known number.
#[test]
fn the_selftest_passes_on_software_events() {
    require_root!();
    let report = pmu("doctor --selftest --json").run().json();
    for name in ["software count", "software samples", "software reads"] {
        assert_eq!(check(&report, name)["status"], "ok", "{report}");
    }
    assert!(
        report["verdict"].as_str().unwrap().contains("right"),
        "{report}"
    );
}
