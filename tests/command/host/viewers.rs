//! What perf and hotspot look for in a recording of ours.

use std::fs::File;

use pmu_tests::{Ran, Run, perf, pmu, require_root, scratch, tool, workload_path};

/// How many samples hotspot's parser found.
fn parsed_samples(ran: &Ran) -> u64 {
    let count = ran
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix("samples: "));
    count.unwrap_or_else(|| panic!("{ran}")).parse().unwrap()
}

/// hotspot's flags record each sleep as a switch out and one in, and all three readers agree.
#[test]
fn hotspots_flags_record_context_switches() {
    const SLEEPS: usize = 20;
    require_root!();
    let dir = scratch();
    pmu("record --call-graph dwarf --aio --switch-events --sample-cpu -e faults -c 1")
        .current_dir(&dir)
        .workload(&format!("pulse {SLEEPS}"))
        .succeeds();
    let ours = pmu("script --json").current_dir(&dir).succeeds();
    let switches = ours.records("switch");
    let count = |way: &str| {
        switches
            .iter()
            .filter(|switch| switch["direction"] == way)
            .count()
    };
    assert!(count("out") >= SLEEPS, "{ours}");
    assert_eq!(count("in"), count("out") + count("preempted"), "{ours}");

    let theirs = perf("script -G --show-switch-events")
        .current_dir(&dir)
        .succeeds();
    let seen = |text| theirs.stdout.matches(text).count();
    assert_eq!(
        [
            seen("PERF_RECORD_SWITCH IN"),
            seen("PERF_RECORD_SWITCH OUT"),
            seen("OUT preempt")
        ],
        [count("in"), count("in"), count("preempted")]
    );
    let parser = |words| {
        tool("hotspot-perfparser", words)
            .current_dir(&dir)
            .succeeds()
    };
    assert_eq!(
        ours.summary()["samples"],
        parsed_samples(&parser("--print-stats --input perf.data"))
    );
    assert!(
        parser("--input perf.data")
            .stdout
            .contains("__libc_start_main"),
        "it names the outer frames"
    );
}

/// Samples that carry more than perf's fields do not throw hotspot's parser off, even in a pipe.
#[test]
fn hotspot_reads_a_pipe_with_truncated_stacks() {
    require_root!();
    let dir = scratch();
    let recording = dir.path().join("piped");
    let ran = pmu("record -g -e faults -c 1 -o - --")
        .arg(workload_path().with_file_name("deep"))
        .words("1 1100")
        .succeeds();
    std::fs::write(&recording, ran.stdout_bytes).unwrap();
    let ours = pmu("script --json -i").arg(&recording).succeeds();
    assert!(ours.stdout.contains(r#""truncated":"depth""#), "{ours}");
    let theirs = tool("hotspot-perfparser", "--print-stats")
        .stdin(File::open(recording).unwrap())
        .succeeds();
    assert_eq!(ours.summary()["samples"], parsed_samples(&theirs));
}

/// perf finds the times of the first and the last sample, and so can take a share of the time.
#[test]
fn perf_slices_by_shares_of_the_time() {
    require_root!();
    let dir = scratch();
    pmu("record -e faults -c 1")
        .current_dir(&dir)
        .workload("pulse 30")
        .succeeds();
    let count = |mut command: std::process::Command| {
        let ran = command.current_dir(&dir).succeeds();
        ran.stdout
            .lines()
            .filter(|line| line.contains("faults"))
            .count()
    };
    let first_tenth = count(perf("script --time 10%/1"));
    assert!((1..count(perf("script"))).contains(&first_tenth));
    assert_eq!(first_tenth, count(pmu("script --time 10%/1")));
    let report = perf("report --stdio --time 10%/1")
        .current_dir(&dir)
        .succeeds();
    assert!(report.stdout.contains("time slices: 10%/1"), "{report}");
}
