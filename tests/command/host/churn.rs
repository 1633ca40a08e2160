//! Live commands under ten times the usual churn. `PMU_TEST_CHURN` sets the usual amount.

use std::collections::BTreeSet;
use std::process::Stdio;

use pmu_tests::{Run, Running, announce, pmu, require_root, scratch, status_kib, workload};

use super::top::Terminal;

/// As many rows as `top` ever has. With fewer, its memory depends on how fast they come.
const FULL_WINDOW: u64 = 12_000;

/// `watch` runs pmu with these flags and starts the churn. It gives pmu's peak memory once that has
/// named a function from before the churn, which must have been found again.
fn assert_flat(what: &str, usual: u64, watch: impl Fn(&str, &mut Running) -> u64) {
    let usual = std::env::var("PMU_TEST_CHURN").map_or(usual, |count| count.parse().unwrap());
    let [few, many] = [usual, 10 * usual].map(|count| {
        let (dir, mut churn) = (scratch(), workload(&format!("churn {what} {count}")));
        let mut churn = churn.current_dir(&dir).stdin(Stdio::piped()).start();
        churn.wait_for("ready");
        let peak = watch(
            &format!("-e page-faults:u -c 1 -m 4M -p {}", churn.pid()),
            &mut churn,
        );
        churn.finish().exited(0);
        peak
    });
    announce(&format!(
        "{few} KiB after {usual} {what}, and {many} KiB after ten times as many"
    ));
    assert!(many * 10 <= few * 13, "{few} KiB, then {many} KiB");
}

fn top(sort: &str) -> impl Fn(&str, &mut Running) -> u64 {
    move |flags, churn| {
        let top = Terminal::running(&format!("top -s {sort} {flags}"), "");
        top.shows("libc.so");
        churn.send_line("");
        churn.wait_for("done");
        top.shows("jit_first");
        status_kib(top.pid().as_raw_pid().cast_unsigned(), "VmHWM")
    }
}

fn stream(flags: &str, churn: &mut Running) -> u64 {
    let mut stream = pmu(&format!("stream {flags}")).start();
    stream.wait_for("page-faults");
    churn.send_line("");
    churn.wait_for("done");
    stream.wait_for("jit_first");
    status_kib(stream.pid(), "VmHWM")
}

#[test]
fn top_is_flat_under_jit_code() {
    require_root!();
    assert_flat("jit", FULL_WINDOW, top("symbol"));
}

#[test]
fn top_is_flat_under_short_threads() {
    require_root!();
    assert_flat("threads", FULL_WINDOW, top("tid,symbol"));
}

#[test]
fn stream_is_flat_under_jit_code() {
    require_root!();
    assert_flat("jit", 4000, stream);
}

#[test]
fn stream_is_flat_under_mapped_files() {
    require_root!();
    assert_flat("files", 2000, stream);
}

/// What a process has unmapped is forgotten, but no sooner than its samples are named.
#[test]
fn unmapped_files_keep_their_samples() {
    require_root!();
    let dir = scratch();
    let mut record = pmu("record -e page-faults:u -c 1 -m 8M");
    let record = record.workload("churn files 12000").stdin(Stdio::null());
    record.current_dir(&dir).succeeds();
    let mut script = pmu("script -F ip,dso --show-mmap-events");
    let text = script.current_dir(&dir).succeeds().stdout;
    let (mappings, samples): (Vec<_>, Vec<_>) =
        text.lines().partition(|line| line.contains("MMAP"));
    assert!(mappings.iter().any(|line| line.ends_with("[unmapped]")));
    let files = samples
        .iter()
        .filter_map(|line| line.split_once("/plugin-"));
    assert_eq!(
        BTreeSet::from_iter(files.map(|(_, name)| name)).len(),
        12000
    );
}
