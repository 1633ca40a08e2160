//! The details of `--control`.

use pmu_tests::guest::GETPPID;
use pmu_tests::samples::count;
use pmu_tests::{
    Controlled, Counted, Run, now, perf, pmu, pmu_path, require_root, scratch, tool, workload_path,
};

/// One client drives perf and pmu alike, however it ends its commands, and both count the same.
#[test]
fn the_protocol_is_perfs() {
    require_root!();
    let words = format!("stat -j -e {GETPPID}");
    for mut profiler in [perf(&words), pmu(&words)] {
        let dir = scratch();
        let mut stat = Controlled::start(&mut profiler, &dir);
        for (command, calls) in [
            ("disable", 1),
            ("ping\n", 20),
            ("enable\0", 300),
            ("enable\n", 4000),
            ("evlist\n", 0),
        ] {
            assert_eq!(stat.exchange(command), "ack\n\0");
            stat.workload(&format!("getppid {calls}"));
        }
        let ran = stat.finish();
        assert!(ran.stderr.lines().any(|line| line == GETPPID), "{ran}");
        // The shell makes one call as it starts.
        assert_eq!(Counted::all(&ran)[0].value(), 4301.0, "{ran}");
    }
}

/// A shell script's own descriptors serve as in perf's manual, and stay blocking for it.
#[test]
fn descriptors_are_shared_with_the_command() {
    require_root!();
    let dir = scratch();
    let region = r#""$0" getppid 9; echo enable >&7; read -u 8; "$0" getppid 50; echo disable >&7; read -u 8; "$0" getppid 9"#;
    let outer = format!(
        r#"mkfifo ctl ack; exec "$0" stat -j -D -1 -e {GETPPID} --control fd:7,8 -- bash -ec '{region}' "$1" 7<>ctl 8<>ack"#
    );
    pmu_tests::private_tracefs();
    let ran = tool("bash", "-c")
        .arg(outer)
        .args([pmu_path(), workload_path()])
        .current_dir(&dir)
        .succeeds();
    let [calls] = Counted::lines(&ran);
    assert_eq!(calls.value_if("exact"), 50.0);
}

/// The elapsed time, and so every rate, is that of the region. Intervals go on through a pause.
#[test]
fn paused_time_is_in_no_rate() {
    require_root!();
    for intervals in ["", "-I 50"] {
        let dir = scratch();
        let mut stat = Controlled::start(
            pmu("stat -j -D -1 -e duration_time,task-clock").words(intervals),
            &dir,
        );
        stat.shell("sleep 0.3");
        let before = now();
        stat.send("enable");
        stat.workload("spin 20");
        stat.send("disable");
        let region = (now() - before).as_nanos() as f64;
        stat.shell("sleep 0.3");
        let ran = stat.finish();
        let lines = Counted::all(&ran);
        let times = lines
            .iter()
            .filter(|line| line.text("event") == "duration_time");
        let elapsed: f64 = times
            .flat_map(|line| line.text("counter-value").parse::<f64>())
            .sum();
        let is_paused = |line: &Counted| line.text("reason").contains("disabled");
        assert_eq!(lines.iter().any(is_paused), !intervals.is_empty(), "{ran}");
        assert!((20e6..region).contains(&elapsed), "{region}: {ran}");
        assert!(
            intervals.is_empty() || lines.last().unwrap().number("interval") > 0.6,
            "{ran}"
        );
    }
}

/// What a thread used in a pause is in none of its samples.
#[test]
fn counters_leave_out_the_pause() {
    require_root!();
    for flags in ["", "--no-bpf"] {
        let dir = scratch();
        let mut command =
            pmu("record -c 1 -e syscalls:sys_enter_chdir --read syscalls:sys_enter_umask");
        let mut record = Controlled::start(command.words(flags), &dir);
        record.shell("cd . && umask 22 && cd .");
        record.send("disable");
        record.shell("for i in 1 2 3 4 5 6 7 8 9; do umask 22; done");
        record.send("enable");
        record.shell("cd . && umask 22 && cd .");
        record.finish();
        let script = pmu("script --json").current_dir(&dir).succeeds();
        let samples = script.records("sample");
        assert_eq!(count(&samples, "comm", "sh"), 4, "{script}");
        let used = samples[2]["counters"]["syscalls:sys_enter_umask"]["delta"].as_u64();
        assert_eq!(used.unwrap_or(0), 0, "{script}");
    }
}

/// What cannot be done is never acknowledged, and `stop` ends the run and its command.
#[test]
fn what_is_not_done_is_named() {
    require_root!();
    let dir = scratch();
    let mut record = Controlled::start(&mut pmu("record -e faults"), &dir);
    for (command, told) in [
        ("enable faults", "`enable faults` is not a command"),
        ("snapshot", "no snapshot was taken"),
    ] {
        assert_eq!(record.exchange(command), "nak\n\0");
        record.running.wait_for(told);
    }
    assert_eq!(record.exchange("ping\r Stop\r\n"), "ack\n\0");
    record.running.wait_for("written to perf.data");
    record.finish();
    for (words, told) in [
        ("stat -D -1 -- true", "nothing would ever enable"),
        ("stream -D -1 -- true", "nothing would ever enable"),
        ("stat --control fifo:none -- true", "mkfifo"),
        ("record --control fifo:perf.data -- true", "not a pipe"),
        (
            "record --control fd:3 -- true",
            "descriptor 3 cannot be opened",
        ),
        ("record --control ctl -- true", "fifo:CTL"),
    ] {
        let ran = pmu(words).current_dir(&dir).exits(2);
        assert!(ran.stderr.contains(told), "{ran}");
    }
}
