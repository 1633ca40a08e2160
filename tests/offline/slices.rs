//! Slices of recordings that have losses, throttling and gaps.

use std::path::Path;

use pmu_tests::{Run, pmu, test_data};

const HOTPLUG: &str = "offline/recordings/version-1.data";

/// Samples, losses, gaps and throttles of the parts add up to the whole, in `report` and `script`.
fn assert_partition(file: &Path, parts: &[&str]) {
    let totals = |flags: &str| {
        let run = |words| pmu(words).arg(file).words(flags).succeeds();
        let report = run("report --sort comm --json -i").json();
        let script = run("script --json -i").summary();
        ["samples", "lost", "gap_ns", "throttled"].map(|key| {
            assert_eq!(report["summary"][key], script[key], "{flags}");
            script[key].as_u64().unwrap()
        })
    };
    let (whole, mut sums) = (totals(""), [0; 4]);
    assert!(whole[1..] != [0; 3], "{whole:?}");
    for part in parts.iter().map(|flags| totals(flags)) {
        assert!(part[0] < whole[0], "{parts:?}");
        sums = std::array::from_fn(|index| sums[index] + part[index]);
    }
    assert_eq!(sums, whole, "{parts:?}");
}

/// Time and CPUs divide a recording, even in the middle of a gap.
#[test]
fn parts_add_up_to_the_whole() {
    let by_percent = ["--time 30%", "--time 30%-50%,75%-100%", "--time 25%/3"];
    assert_partition(Path::new(HOTPLUG), &by_percent);
    assert_partition(
        Path::new(HOTPLUG),
        &["--time ,+0.96", "--time +0.960000001,"],
    );
    assert_partition(Path::new(HOTPLUG), &["--cpu 3", "-C 0-2"]);
    for name in ["throttle-3.8", "lost_samples-4.4"] {
        if let Some(file) = test_data(&format!("perfdata/quipper/perf.data.{name}")) {
            assert_partition(&file, &by_percent);
        }
    }
}

/// A recording that is merged with itself has twice the samples and gaps, in the same rows.
#[test]
fn inputs_are_merged() {
    let report = |copies| {
        let inputs = ["-i", HOTPLUG].repeat(copies);
        pmu("report --json").args(inputs).succeeds().json()
    };
    let (once, twice) = (report(1), report(2));
    for figure in [
        "/summary/samples",
        "/summary/gap_ns",
        "/events/0/rows/0/self/period",
    ] {
        let [a, b] = [&once, &twice].map(|report| report.pointer(figure).unwrap().as_u64());
        assert_eq!(b, Some(2 * a.unwrap()), "{figure}");
    }
    assert_eq!(
        once["events"].as_array().map(Vec::len),
        twice["events"].as_array().map(Vec::len)
    );
}

/// What cannot be sliced or merged is refused, and an empty slice is pointed out.
#[test]
fn mistakes_are_explained() {
    for (words, status, told) in [
        ("report --time 5", 2, "START,STOP"),
        (
            "report --time 0.1,0.2",
            0,
            "no sample is in this slice; the samples are from",
        ),
        ("script --comms nobody", 0, "--comms nobody: no sample"),
        (&format!("script -i {HOTPLUG}"), 2, "one recording"),
        (&format!("report --mem -i {HOTPLUG}"), 2, "one recording"),
    ] {
        let ran = pmu(words).args(["-i", HOTPLUG]).exits(status);
        assert!(ran.stderr.contains(told), "{ran}");
    }
    if let Some(file) = test_data("perfdata/quipper/perf.data.singleprocess-3.8") {
        let ran = pmu("report --cpu 0 -i").arg(file).exits(2);
        assert!(ran.stderr.contains("do not tell their CPU"), "{ran}");
    }
}
