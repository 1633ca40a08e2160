//! `stat -M` over software events with known counts.

use pmu_tests::{Ran, Run, pmu, require_root};
use serde_json::Value;

const FORMULAS: &str = "half = syscalls:sys_enter_getppid / 2, twice=4*HALF,\
    never=page-faults/alignment-faults";

fn stat(flags: &str) -> Ran {
    pmu("stat -M")
        .arg(FORMULAS)
        .words(flags)
        .workload("getppid 1000")
        .succeeds()
}

fn metric(ran: &Ran, name: &str) -> Value {
    ran.stat_lines()
        .into_iter()
        .find(|line| line["metric"] == name)
        .unwrap()
}

/// Formulas give their known values in each format. One that divides by 0 has a cause and no value.
#[test]
fn formulas_have_known_values() {
    require_root!();
    for flags in ["-j", "-j -r 2 -e cs"] {
        let ran = stat(flags);
        assert_eq!(metric(&ran, "half")["metric-value"], 500.0, "{ran}");
        assert_eq!(metric(&ran, "twice")["metric-value"], 2000.0);
        assert_eq!(metric(&ran, "twice")["status"], "exact");
        let never = metric(&ran, "never");
        assert_eq!(
            (never.get("metric-value"), &never["reason"]),
            (None, &"it divides by 0".into())
        );
    }

    let text = stat("").stderr;
    let has = |words: [&str; 2]| text.lines().any(|line| line.split_whitespace().eq(words));
    assert!(
        has(["2,000.000", "twice"]) && text.contains("it divides by 0"),
        "{text}"
    );

    let csv = stat("-x ,").stderr;
    let rows: Vec<Vec<_>> = csv.lines().map(|line| line.split(',').collect()).collect();
    assert!(rows.iter().all(|row| row.len() == 7), "{csv}");
    assert!(rows.iter().any(|row| row[5..] == ["500", "half"]), "{csv}");
    assert!(
        rows.iter()
            .any(|row| row[0] == "<not counted>" && row[5..] == ["", "never"]),
        "{csv}"
    );
}
