//! `diff` on files of counts, and on recordings that cannot be compared.

use std::fs;

use pmu_tests::{Run, pmu, scratch, test_data};
use serde_json::json;

const RECORDING: &str = "offline/recordings/version-1.data";

/// A file to which `stat -j` appended runs with these counts.
fn counts(runs: &[(u64, u64)]) -> String {
    let line = |event, value| json!({"counter-value": format!("{value}.000000"), "unit": "", "event": event});
    let run = |&(cycles, switches): &_| {
        format!("{}\r\n{}\r\n", line("cycles", cycles), line("cs", switches))
    };
    runs.iter().map(run).collect()
}

/// The gate closes on a change beyond the runs' spread, and not on one within it or of a few events.
#[test]
fn the_spread_of_runs_sets_noise_apart() {
    let runs =
        |percents: [u64; 3], switches| percents.map(|percent| (percent * 1_000_000, switches));
    let steady = runs([100, 101, 99], 1);
    for (old, new, significant, status) in [
        (&steady[..], &runs([110, 111, 109], 3)[..], json!(true), 3),
        (&steady, &runs([110, 135, 85], 3), json!(false), 0),
        (&steady[..1], &runs([110; 3], 3)[..1], json!(null), 3),
        (&steady[..1], &runs([104; 3], 3)[..1], json!(null), 0),
    ] {
        let dir = scratch();
        for (name, runs) in [("old", old), ("new", new)] {
            fs::write(dir.path().join(name), counts(runs)).unwrap();
        }
        let mut gate = pmu("diff old new --json --fail-above 5");
        let diff = gate.current_dir(&dir).exits(status).json();
        assert_eq!(diff["events"][0]["significant"], significant, "{diff}");
        let is_doubted = diff["warnings"].to_string().contains("cycles: it grew");
        assert_eq!(is_doubted, significant == false, "{diff}");
        assert_eq!(diff["events"][1]["significant"], false, "{diff}");
    }
}

/// A recording equals itself, and its gap is marked.
#[test]
fn nothing_changes_between_copies() {
    let ran = pmu("diff --fail-above 0").args([RECORDING; 2]).succeeds();
    for told in ["+0.00%", "0 of", "version-1.data: 1 gap on CPU 3"] {
        assert!(ran.stdout.contains(told), "{ran}");
    }
}

/// Each refusal names its cause.
#[test]
fn what_cannot_be_compared_is_refused() {
    let dir = scratch();
    let whole = fs::read(RECORDING).unwrap();
    let intervals = counts(&[(1, 1)]).replace('{', r#"{"interval":1.0,"#);
    for (name, bytes) in [
        ("whole", &whole[..]),
        ("cut", &whole[..whole.len() / 2]),
        ("counts", counts(&[(1, 1)]).as_bytes()),
        ("intervals", intervals.as_bytes()),
    ] {
        fs::write(dir.path().join(name), bytes).unwrap();
    }
    let refused = |words: &str, status, told: &str| {
        let ran = pmu("diff").words(words).current_dir(&dir).exits(status);
        assert!(ran.stderr.contains(told), "{ran}");
    };
    refused("whole cut", 2, "cut: the file is damaged");
    refused("whole counts", 2, "it has counts, and whole has not");
    refused("counts intervals", 2, "intervals of -I");
    refused("counts counts --html page.html", 2, "only counts");
    refused("whole whole,missing", 1, "missing does not exist");
    if let Some(other) = test_data("perfdata/quipper/perf.data.weight_struct") {
        refused(
            &format!("whole {}", other.display()),
            2,
            "none of their events is in all",
        );
    }
}
