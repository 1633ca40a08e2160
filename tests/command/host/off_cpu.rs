//! `--off-cpu` against a workload's own clocks.

use std::process::Stdio;

use pmu_tests::waits::{ThreadTime, number};
use pmu_tests::{
    Run, announce, assert_near, json_lines, now, perf, pmu, require_root, scratch, wait_until,
    workload,
};
use serde_json::Value;

/// Each known wait has its function, state and waker, and each thread's parts make up its life.
#[test]
fn known_waits_land_on_their_functions() {
    require_root!();
    let dir = scratch();
    let mut record = pmu("record --off-cpu -F 99");
    let recorded = record.current_dir(&dir).workload("waits").succeeds();
    assert!(recorded.stderr.contains(" 0 lost"), "{recorded}");
    let records = pmu("script --json")
        .current_dir(&dir)
        .succeeds()
        .json_lines();
    let truth = json_lines(&recorded.stdout);
    let own = |name: &str| truth.iter().find(|thread| thread["name"] == name).unwrap();
    let count = |wait: &Value| number(&wait["wait"]["count"]);
    let seen = |name| ThreadTime::among(&records, own(name)["tid"].as_u64().unwrap());

    for (name, state) in [
        ("long_sleep", "sleeping"),
        ("short_sleeps", "sleeping"),
        ("read_pipe", "sleeping"),
        ("take_lock", "sleeping"),
        ("share_cpu", "runnable"),
    ] {
        let (thread, own) = (seen(name), own(name));
        let waited = number(&own["wall_ns"]) - number(&own["cpu_ns"]);
        // A busy machine also preempts a thread between its sleeps.
        let preempted = thread.ns_in(name, "runnable");
        let found = thread.ns_in(name, state) + if state == "runnable" { 0.0 } else { preempted };
        announce(&format!(
            "{name}: {:.2}% of its own clock",
            100.0 * found / waited
        ));
        // The kernel's CPU time and its switches differ by some microseconds at each wait.
        let charged = 20_000.0 * thread.waits_in(name).map(count).sum::<f64>();
        assert!(
            found < waited * 1.05 + charged && found + thread.unknown_ns > waited * 0.95,
            "{name}"
        );
        assert!(thread.ns_in(name, state) > waited / 2.0, "{name}");
        assert!(
            thread
                .waits_in(name)
                .all(|wait| wait["truncated"].is_null())
        );
    }
    let sleeps = seen("short_sleeps");
    assert!(sleeps.waits_in("short_sleeps").map(count).sum::<f64>() >= 950.0);

    let waker = |name| longest(&seen(name))["wait"]["waker"].clone();
    assert_eq!(waker("read_pipe")["tid"], own("writer")["tid"]);
    assert_eq!(waker("take_lock")["comm"], "holder");
    assert!(waker("long_sleep").is_null(), "a timer is nobody");

    for own in &truth {
        let thread = ThreadTime::among(&records, own["tid"].as_u64().unwrap());
        let parts = thread.running_ns + thread.waiting_ns() + thread.unknown_ns;
        let (least, most) = (number(&own["wall_ns"]), number(&own["joined_ns"]));
        assert!(
            least * 0.98 < parts && parts < most * 1.02,
            "{own}: {parts}"
        );
    }

    let samples = records
        .iter()
        .filter(|record| record["event"] == "offcpu-time");
    let total: f64 = samples.map(|wait| number(&wait["period"])).sum();
    let report = perf("report --stdio -g none --sort comm")
        .current_dir(&dir)
        .succeeds();
    assert!(
        report.stdout.contains(&format!("(approx.): {total}\n")),
        "{report}"
    );
}

fn longest(thread: &ThreadTime) -> &Value {
    let waits = thread.waits.iter();
    waits.max_by_key(|wait| wait["period"].as_u64()).unwrap()
}

/// A thread that sleeps all through the watch has that time, on its whole stack, while it goes on.
#[test]
fn a_wait_that_outlasts_the_watch_is_cut_to_it() {
    require_root!();
    let mut sleeper = workload("spin 1 --wait").stdin(Stdio::piped()).start();
    sleeper.wait_for("ready");
    let stat = format!("/proc/{}/stat", sleeper.pid());
    wait_until("its sleep", || {
        std::fs::read_to_string(&stat).unwrap().contains(") S ")
    });
    let before = now();
    let mut stream = pmu(&format!("stream --json --off-cpu -p {}", sleeper.pid())).start();
    stream.wait_for("offcpu-time");
    let ran = stream.interrupt().exited(0);
    let thread = ThreadTime::of(&ran, sleeper.pid());
    let (first, last) = (&thread.waits[0], thread.waits.last().unwrap());
    let (start, end) = (
        number(&first["wait"]["start"]),
        number(&last["wait"]["end"]),
    );
    assert!(
        thread.waits.len() > 1 && start > before.as_nanos() as f64,
        "{ran}"
    );
    assert_eq!(thread.ns_in("_start", "sleeping"), end - start, "{ran}");
    assert_eq!(thread.ns_in("workload::main", "sleeping"), end - start);
    assert_eq!(thread.running_ns + thread.unknown_ns, 0.0);
}

/// The waits of a ping-pong are all counted, in far fewer samples.
#[test]
fn short_waits_are_summed() {
    require_root!();
    let dir = scratch();
    let mut record = pmu("record --off-cpu -F 99");
    record
        .current_dir(&dir)
        .workload("switches 100000")
        .succeeds();
    let script = pmu("script --json").current_dir(&dir).succeeds();
    let mut waits = script.records("sample");
    waits.retain(|sample| sample["event"] == "offcpu-time");
    let count: f64 = waits
        .iter()
        .map(|wait| number(&wait["wait"]["count"]))
        .sum();
    assert_eq!(script.summary()["lost"], 0);
    assert!(
        count >= 99_000.0 && (waits.len() as f64) < count / 2.0,
        "{count} in {}",
        waits.len()
    );
}

/// Slices of time share a wait that lies across their edge, and add up to the whole.
#[test]
fn slices_cut_the_waits_that_straddle_them() {
    require_root!();
    let dir = scratch();
    pmu("record --off-cpu -- sleep 0.4")
        .current_dir(&dir)
        .succeeds();
    let [whole, first, rest] = ["", "--time 0%-25%", "--time 25%-100%"].map(|slice| {
        let script = pmu(&format!("script --json {slice}"))
            .current_dir(&dir)
            .succeeds();
        let thread = ThreadTime::of(
            &script,
            script.records("sample")[0]["tid"].as_u64().unwrap(),
        );
        [thread.waiting_ns(), thread.running_ns + thread.unknown_ns]
    });
    assert_eq!([first[0] + rest[0], first[1] + rest[1]], whole);
    assert_near(first[0] + first[1], (whole[0] + whole[1]) / 4.0, 0.1);
}

/// Without BPF, and with a choice of CPUs, it is refused by name.
#[test]
fn what_cannot_follow_waits_is_refused() {
    require_root!();
    for (flag, cause) in [("--no-bpf", "followed in BPF"), ("-C 0", "on no CPU")] {
        let ran = pmu(&format!("stream --off-cpu {flag} -- true")).exits(2);
        assert!(
            ran.stderr.contains("--off-cpu") && ran.stderr.contains(cause),
            "{ran}"
        );
    }
}
