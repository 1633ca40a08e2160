//! Recordings that perf makes here and now, read by `pmu`.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use pmu_tests::{Ran, Run, Signal, perf, pmu, require_root, scratch, wait_until};
use serde_json::Value;

/// `perf record`, without the extras that are slow or that write to the home folder.
fn perf_record(dir: &Path, words: &str) -> Command {
    let mut command = perf("record --no-buildid-cache --no-bpf-event");
    command.words(words).current_dir(dir);
    command
}

fn script(dir: &Path) -> Ran {
    pmu("script --json").current_dir(dir).succeeds()
}

fn faults_in(samples: &[Value]) -> usize {
    let in_workload = |sample: &&Value| sample["symbol"] == "touch_pages";
    samples.iter().filter(in_workload).count()
}

/// From a file or a pipe, compressed or not, every fault of four migrating threads is read, in
/// time order. DWARF samples are large enough to straddle compressed records.
#[test]
fn every_format_is_read_in_order() {
    require_root!();
    for format in ["-g", "-g -o -", "-z --call-graph dwarf,512", "-z -o -"] {
        let dir = scratch();
        let recorded = perf_record(dir.path(), &format!("-e page-faults -c 1 -m 4M {format}"))
            .workload("faults 500 --processes 2 --threads 2")
            .succeeds();
        let file = dir.path().join("perf.data");
        if format.ends_with("-o -") {
            fs::write(&file, recorded.stdout_bytes).unwrap();
        }
        let read = pmu("script --json -i -")
            .stdin(File::open(file).unwrap())
            .succeeds();
        let samples = read.records("sample");
        assert_eq!(faults_in(&samples), 2000, "{format}");
        assert!(
            samples.is_sorted_by_key(|sample| sample["time"].as_u64()),
            "{format}"
        );
        assert!(
            !read.stderr.contains("what is whole"),
            "{format}: {}",
            read.stderr
        );
    }
}

/// The running totals of a `:S` group become deltas, which add up to the known count.
/// They are totals of one CPU, so the workload stays on it.
#[test]
fn a_group_becomes_deltas() {
    require_root!();
    let dir = scratch();
    perf_record(
        dir.path(),
        "-e {syscalls:sys_enter_getppid,raw_syscalls:sys_enter}:S -c 1",
    )
    .workload("getppid 300 --rounds 1 --cpu 0")
    .succeeds();
    let samples = script(dir.path()).records("sample");
    let delta = |sample: &Value| sample["counters"]["raw_syscalls:sys_enter"]["delta"].as_u64();
    let between_calls: Option<u64> = samples[1..].iter().map(delta).sum();
    assert_eq!((samples.len(), between_calls), (300, Some(299)));
}

/// perf states its losses twice, as they happen and at the end. Each is counted once.
#[test]
fn losses_are_counted_once() {
    require_root!();
    let dir = scratch();
    let mut recorder = perf_record(dir.path(), "-e syscalls:sys_enter_getppid -c 1 -m 1")
        .workload("getppid 50000 --wait --report done")
        .stdin(Stdio::piped())
        .start();
    recorder.wait_for("ready");
    recorder.signal(Signal::STOP);
    recorder.send_line("");
    let done = dir.path().join("done");
    wait_until("the calls", || {
        fs::metadata(&done).is_ok_and(|done| done.len() > 0)
    });
    recorder.signal(Signal::CONT);
    recorder.finish().exited(0);
    let summary = script(dir.path()).summary();
    let [samples, lost] = ["samples", "lost"].map(|key| summary[key].as_u64().unwrap());
    // The record of the workload's exit may be among the losses.
    assert!(
        lost > 40_000 && (50_000..50_005).contains(&(samples + lost)),
        "{summary}"
    );
}

/// A perf that was killed has written neither a size nor names, yet its samples are read.
#[test]
fn a_killed_perf_is_read() {
    require_root!();
    let dir = scratch();
    let recorder = perf_record(dir.path(), "-e page-faults -c 1 --no-buffering")
        .workload("faults 1 --wait")
        .stdin(Stdio::piped())
        .start();
    wait_until("some samples", || {
        let read = pmu("script --json").current_dir(&dir).run();
        read.stdout.contains("\"sample\"")
    });
    drop(recorder);
    let read = script(dir.path());
    assert_eq!(read.records("sample")[0]["event"], "page-faults");
    assert!(
        read.stderr.contains("its recorder did not finish"),
        "{read}"
    );
}
