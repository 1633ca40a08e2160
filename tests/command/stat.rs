//! `pmu stat` on processes that the test started.

use std::process::Stdio;

use pmu_tests::guest::{GETPPID, Setting, in_guest};
use pmu_tests::{Counted, Counting, Run, Unprivileged, perf, pmu, require_root, scratch, workload};

fn stat(flags: &str) -> std::process::Command {
    pmu(&format!("stat -e {GETPPID} {flags}"))
}

/// A command's threads and children are counted, unless `--no-inherit` says otherwise.
#[test]
fn a_command_is_counted_with_its_children() {
    require_root!();
    for (flag, calls) in [("", 6000.0), ("--no-inherit", 0.0)] {
        let ran = stat("-j")
            .words(flag)
            .workload("getppid 1000 --processes 2 --threads 3")
            .succeeds();
        let [line] = Counted::lines(&ran);
        assert_eq!(line.value_if("exact"), calls);
    }
}

/// `-x` and `-j` give the count that perf gives, in the same place.
#[test]
fn scripts_see_what_perf_prints() {
    require_root!();
    let both = |flags: &str| {
        let words = format!("stat -e task-clock,{GETPPID} {flags}");
        [pmu(&words), perf(&words)].map(|mut stat| stat.workload("getppid 500").succeeds())
    };
    for flags in ["-x,", "-x, -r 2"] {
        // Times differ from run to run, so only their shape is compared.
        let [ours, perfs] = both(flags).map(|ran| {
            assert!(ran.stderr.contains(&format!("\n500,,{GETPPID},")), "{ran}");
            ran.stderr
                .replace(|c: char| c.is_ascii_digit() || "KM".contains(c), "")
        });
        assert_eq!(ours, perfs);
    }
    let [[_, ours], [_, perfs]] = both("-j").map(|ran| Counted::lines(&ran));
    assert_eq!(ours.text("counter-value"), perfs.text("counter-value"));
    for (key, value) in perfs.0.as_object().unwrap() {
        let kind = std::mem::discriminant;
        assert_eq!(kind(&ours.0[key]), kind(value), "{key}");
    }
}

/// With no flags there are perf's events and times, on stderr, and the command's exit status.
#[test]
fn the_default_report_is_perfs() {
    require_root!();
    let ran = pmu("stat -- sh -c").arg("echo out; exit 7").exits(7);
    assert_eq!(ran.stdout, "out\n");
    let events = "task-clock context-switches cpu-migrations page-faults cycles instructions branches branch-misses";
    for wanted in events.split(' ').chain([
        "CPUs utilized",
        "seconds time elapsed",
        "seconds user",
        "seconds sys",
    ]) {
        assert!(ran.stderr.contains(wanted), "no {wanted}: {ran}");
    }
}

/// perf's three times are events, and agree with the work that was done.
#[test]
fn times_are_events() {
    require_root!();
    let times = "stat -j -e duration_time,USER_TIME,system_time";
    let ran = pmu(times).workload("spin 300").succeeds();
    let [duration, user, system] = Counted::lines(&ran).map(|line| line.value_if("exact"));
    assert!(duration >= 300e6 && user + system >= 299e6, "{ran}");

    let attached = format!("{times} --duration 0.05 -p {}", std::process::id());
    let [duration, user, _] = Counted::lines(&pmu(&attached).succeeds());
    assert_eq!(
        (duration.text("unit"), duration.text("status")),
        ("ns", "exact")
    );
    assert!(user.text("status") == "not-counted" && user.text("reason").contains("command"));

    let ran = pmu("stat -j -e duration_time -I 20 -- sleep 0.1").succeeds();
    let lines = Counted::all(&ran);
    let end = lines.last().unwrap().number("interval");
    let sum: f64 = lines.iter().map(Counted::value).sum();
    assert!((sum - end * 1e9).abs() < 2.0, "{ran}");

    let ran = pmu("stream -e duration_time -- true").exits(2);
    assert!(ran.stderr.contains("pmu stat"), "{ran}");
}

/// A count that can only be 0 is named as such.
#[test]
fn switches_in_user_code_are_explained() {
    require_root!();
    let ran = pmu("stat -e cs:u,migrations:u,faults:u,cs -- true").succeeds();
    assert!(
        ran.stderr
            .contains("pmu: cs:u and migrations:u will stay at 0"),
        "{ran}"
    );
}

/// An event that the kernel lacks is absent with its cause, and the rest of its group counts.
#[test]
fn an_unsupported_event_says_why() {
    require_root!();
    let words = format!("stat -j -e {{software/config=999/,{GETPPID}}}");
    let [missing, calls] = Counted::lines(&pmu(&words).workload("getppid 9").succeeds());
    assert_eq!(
        (missing.text("status"), missing.text("counter-value")),
        ("not-supported", "<not supported>")
    );
    assert_ne!(missing.text("reason"), "");
    assert_eq!(calls.value_if("exact"), 9.0);
}

/// One's own command is counted without any rights.
#[test]
fn counting_needs_no_root() {
    let _upstream = in_guest().then(|| Setting::sysctl("kernel.perf_event_paranoid", "2"));
    let ran = Unprivileged::new()
        .pmu("stat -j -e page-faults -- ./workload faults 5000")
        .succeeds();
    let [faults] = Counted::lines(&ran);
    assert!(
        (5000.0..5500.0).contains(&faults.value_if("exact")),
        "{ran}"
    );
}

/// `-p` attaches to a running process, and `--per-thread` names its threads.
#[test]
fn a_running_process_is_counted_by_thread() {
    require_root!();
    let mut process = workload("getppid 300 --wait").stdin(Stdio::piped()).start();
    process.wait_for("ready");
    let pid = process.pid();
    let counting = Counting::start(&mut stat(&format!("-j --per-thread -p {pid}")));
    process.send_line("");
    process.finish().exited(0);
    let [line] = Counted::lines(&counting.stop());
    assert_eq!(
        (line.text("thread"), line.value_if("exact")),
        (&*format!("workload-{pid}"), 300.0)
    );
}

/// The intervals add up to the total, and `-D` leaves out what came before.
#[test]
fn intervals_add_up() {
    require_root!();
    let script = format!(
        "{0} getppid 40; read line; {0} getppid 2",
        pmu_tests::workload_path().display()
    );
    let mut running = stat("-j -I 50 -- sh -c")
        .arg(script)
        .stdin(Stdio::piped())
        .start();
    running.wait_for("interval");
    let mut lines = Counted::all(&running.finish().exited(0));
    assert!(lines.len() > 1 && lines.is_sorted_by_key(|line| line.number("interval")));
    lines.retain(|line| line.text("status") != "not-counted");
    // The shell makes one call of its own.
    assert_eq!(lines.iter().map(Counted::value).sum::<f64>(), 43.0);

    let [late] = Counted::lines(&stat("-j -D 100000").workload("getppid 40").succeeds());
    assert_eq!(late.text("status"), "not-counted");
}

/// `-o` replaces the file and `--append` adds to it; `-r` gives the mean of equal runs.
#[test]
fn reports_go_to_a_file() {
    require_root!();
    let dir = scratch();
    for flags in ["", "", "--append -r 3"] {
        let ran = stat("-x; -o counts")
            .words(flags)
            .current_dir(&dir)
            .workload("getppid 5")
            .succeeds();
        assert_eq!(ran.stderr, "");
    }
    let text = std::fs::read_to_string(dir.path().join("counts")).unwrap();
    let lines: Vec<_> = text.lines().collect();
    assert!(
        lines.len() == 6
            && lines[3].starts_with("# started on")
            && lines[5].starts_with(&format!("5;;{GETPPID};0.00%;")),
        "{text}"
    );
}

/// Flags that cannot work together are refused by name, before the command runs.
#[test]
fn impossible_requests_are_refused() {
    for (flags, named) in [
        ("-A", "-A"),
        ("--per-socket", "--per-socket"),
        ("--per-thread", "--per-thread"),
        ("-I 0", "--interval-print"),
        ("-I 10 -r 2", "--repeat"),
        ("-x, -j", "--json"),
        ("-e no-such-event", "no-such-event"),
    ] {
        let ran = pmu(&format!("stat {flags} -- echo ran")).exits(2);
        assert!(ran.stderr.contains(named) && ran.stdout.is_empty(), "{ran}");
    }
}

/// A run that fails is named when it goes into a mean, and so is a death by signal.
#[test]
fn failed_runs_are_named() {
    require_root!();
    let ran = stat("-r 2 -- false").exits(1);
    assert!(ran.stderr.contains("run 1 ended with status 1"), "{ran}");
    let ran = stat("-- sh -c").arg("kill -KILL $$").exits(137);
    assert!(ran.stderr.contains("signal 9"), "{ran}");
}
