//! `--read`: each sample carries what its own thread used.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;

use pmu_tests::guest::{GETPPID, in_guest};
use pmu_tests::samples::{Sampling, excused_threads, until_none_is_excused, used_by_thread};
use pmu_tests::{Run, json_lines, perf, pmu, require_root, scratch, workload};

/// The number of calls that each worker says it made.
fn truth(dir: &tempfile::TempDir) -> BTreeMap<u64, u64> {
    let workers = json_lines(&std::fs::read_to_string(dir.path().join("workers")).unwrap());
    workers
        .iter()
        .map(|worker| {
            (
                worker["tid"].as_u64().unwrap(),
                worker["count"].as_u64().unwrap(),
            )
        })
        .collect()
}

/// Asserts that each worker's deltas add up to its own calls, and everyone else's to none.
#[track_caller]
#[must_use = "these threads were excused"]
fn assert_charged(samples: &[serde_json::Value], dir: &tempfile::TempDir) -> BTreeSet<u64> {
    let excused = excused_threads(samples);
    let (mut used, mut truth) = (used_by_thread(samples, GETPPID), truth(dir));
    for thread in &excused {
        assert!(used.remove(thread) <= truth.remove(thread).or(Some(0)));
    }
    used.retain(|_, calls| *calls > 0);
    assert_eq!(used, truth);
    excused
}

/// Two processes that share a CPU are each charged exactly their own calls.
#[test]
fn processes_on_one_cpu_are_told_apart() {
    require_root!();
    until_none_is_excused(|| {
        let dir = scratch();
        let mut stream = pmu(&format!(
            "stream --json -e page-faults -c 1 --read {GETPPID}"
        ));
        let ran = stream
            .current_dir(&dir)
            .workload("getppid 3000 --step 1234 --processes 2 --cpu 0 --report workers")
            .succeeds();
        assert_charged(&ran.records("sample"), &dir)
    });
}

/// With eight counters and threads that fork and migrate, pmu and perf both find the true totals.
#[test]
fn migrating_threads_keep_their_counts() {
    require_root!();
    until_none_is_excused(|| {
        let dir = scratch();
        let others = "task-clock,cpu-clock,minor-faults,major-faults,cs,migrations,syscalls:sys_enter_getpid";
        let mut record = pmu(&format!(
            "record -g -e {{page-faults,{GETPPID},{others}}}:S -c 1"
        ));
        record
            .current_dir(&dir)
            .workload(
                "getppid 1000 --step 100 --processes 2 --threads 3 --cpu 0,1 --report workers",
            )
            .succeeds();
        let samples = pmu("script --json")
            .current_dir(&dir)
            .succeeds()
            .records("sample");
        let excused = assert_charged(&samples, &dir);
        assert!(
            samples
                .iter()
                .all(|sample| sample["counters"].as_object().unwrap().len() == 8)
        );
        let report = perf("report --stdio --no-group -g none")
            .current_dir(&dir)
            .succeeds();
        let section = report
            .stdout
            .split("# Samples: ")
            .find(|section| section.lines().next().unwrap().contains(GETPPID));
        let total: u64 = used_by_thread(&samples, GETPPID).values().sum();
        assert!(
            section.is_some_and(|section| section.contains(&format!("(approx.): {total}\n"))),
            "{report}"
        );
        excused
    });
}

/// A sample that the context switch itself causes is the leaving thread's, and has its counts.
#[test]
fn switches_can_be_the_sampler() {
    require_root!();
    until_none_is_excused(|| {
        let mut stream = pmu(&format!(
            "stream --json -e context-switches,page-faults -c 1 --read {GETPPID}"
        ));
        let dir = scratch();
        let ran = stream
            .current_dir(&dir)
            .workload("getppid 2000 --step 7 --threads 2 --cpu 0,1 --report workers")
            .succeeds();
        let excused = assert_charged(&ran.records("sample"), &dir);
        assert!(!(in_guest() && ran.stdout.contains("absent")), "{ran}");
        excused
    });
}

/// The children of a running process are charged too.
#[test]
fn an_attached_process_is_charged() {
    require_root!();
    until_none_is_excused(|| {
        let dir = scratch();
        let mut worker = workload("getppid 500 --step 1 --processes 2 --wait --report workers")
            .current_dir(&dir)
            .stdin(Stdio::piped())
            .start();
        worker.wait_for("ready");
        let sampling = Sampling::start(&mut pmu(&format!(
            "stream --json -e page-faults:u -c 1 --read {GETPPID} -p {}",
            worker.pid()
        )));
        worker.send_line("");
        worker.finish().exited(0);
        assert_charged(&sampling.stop().records("sample"), &dir)
    });
}

/// A thread that changes its id by calling `exec` keeps what it had used.
#[test]
fn exec_from_a_thread_loses_nothing() {
    require_root!();
    until_none_is_excused(|| {
        let ran = pmu(&format!(
            "stream --json -e page-faults:u -c 1 --read {GETPPID}"
        ))
        .workload("handover 700")
        .succeeds();
        let samples = ran.records("sample");
        let calls: u64 = used_by_thread(&samples, GETPPID).values().sum();
        let excused = excused_threads(&samples);
        let is_excused = calls < 1400 && !excused.is_empty();
        assert!(calls == 1400 || is_excused, "{calls} calls");
        excused
    });
}

/// Through the kernel's ring the counts are the same, or the kernel's limit is named.
#[test]
fn the_kernels_ring_reads_what_a_group_can() {
    require_root!();
    until_none_is_excused(|| {
        let dir = scratch();
        let mut stream = pmu(&format!(
            "stream --json --no-bpf -e page-faults:u -c 1 --read {GETPPID}"
        ));
        let ran = stream
            .current_dir(&dir)
            .workload("getppid 1000 --step 10 --threads 2 --cpu 0,1 --report workers")
            .run();
        if pmu_tests::guest::kernel_series() < (6, 12) {
            assert!(
                ran.stderr
                    .contains(&format!("--read {GETPPID}: this kernel")),
                "{ran}"
            );
            ran.exited(2);
            BTreeSet::new()
        } else {
            assert_charged(&ran.exited(0).records("sample"), &dir)
        }
    });
}

/// What a thread uses during `-D` is in no sample.
#[test]
fn a_delay_is_not_charged() {
    const KILL: &str = "syscalls:sys_enter_kill";
    require_root!();
    let script = "kill -0 $$; while :; do sleep 0.1; (true); done";
    let ran = pmu(&format!(
        "stream --json -D 1500 --duration 1 -e page-faults:u -c 1 --read {KILL}"
    ))
    .args(["--", "sh", "-c", script])
    .succeeds();
    let used = used_by_thread(&ran.records("sample"), KILL);
    assert!(!used.is_empty(), "{ran}");
    assert_eq!(used.values().sum::<u64>(), 0, "{ran}");
}
