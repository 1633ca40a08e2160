//! `pmu stat` on the model PMUs, whose counts are known functions of time.

use std::thread::sleep;
use std::time::Duration;

use pmu_tests::guest::{Model, read, set_online};
use pmu_tests::{Counted, Counting, Run, assert_near, despite_a_stall, pmu};

const WHILE: Duration = Duration::from_millis(300);
/// How long a busy host may stop a guest's CPU between the kernel's timestamp and the model's.
const STALL_MICROSECONDS: f64 = 50e3;

/// Asserts that a socket's two boxes counted at their true rate, and that counted time and gaps
/// together cover the time that the undisturbed socket 0 counted, and no more.
#[track_caller]
fn assert_accounted_for([steady, disturbed]: &[Counted; 2]) {
    for (line, rate) in [(steady, 3.0), (disturbed, 6.0)] {
        let microseconds = line.number("event-runtime") / 2e3;
        let tolerance = 0.01 + STALL_MICROSECONDS / microseconds;
        assert_near(line.value() / microseconds, rate, tolerance);
    }
    assert_eq!(
        [steady.text("status"), disturbed.text("status")],
        ["exact", "partial"]
    );
    let covered = disturbed.number("event-runtime") + disturbed.number("gap-ns");
    assert_near(covered, steady.number("event-runtime"), 0.05);
}

fn count_ticks() -> Counting {
    Counting::start(&mut pmu("stat -j -a --per-socket -e uncore_model/ticks/"))
}

/// Boxes are merged and each package is opened once, with a command as the target too.
#[test]
fn uncore_units_and_boxes() {
    despite_a_stall(|| {
        let _model = Model::uncore();
        let events = "model/ticks/,uncore_model_*/bytes/,model/level/,model/energy/";
        let ran = pmu(&format!("stat -j -e {events} -- sleep 0.3")).succeeds();
        let [ticks, bytes, level, energy] = Counted::lines(&ran);
        let microseconds = |line: &Counted| line.number("event-runtime") / 4e3;
        assert_near(ticks.value_if("exact"), 9.0 * microseconds(&ticks), 0.02);
        assert_near(bytes.value(), 9.0 * microseconds(&bytes) / 16384.0, 0.02);
        assert_near(energy.value(), 9e-6 * microseconds(&energy), 0.02);
        assert_eq!((bytes.text("unit"), level.value()), ("MiB", 900.0));

        let ran = pmu("stat -j --no-merge -I 100 -e model/level/ -- sleep 0.25").succeeds();
        for interval in Counted::all(&ran).chunks(2) {
            let boxes = Vec::from_iter(
                interval
                    .iter()
                    .map(|line| (line.text("event"), line.value())),
            );
            assert_eq!(
                boxes,
                [
                    ("uncore_model_0/level/", 300.0),
                    ("uncore_model_1/level/", 600.0)
                ]
            );
        }
    });
}

/// The counter follows its owner, is not opened twice, and admits the time that the moves took.
#[test]
fn uncore_follows_its_owner() {
    despite_a_stall(|| {
        let _model = Model::uncore();
        let counting = count_ticks();
        for owner in [2, 3, 2, 3, 2] {
            set_online(owner, false);
            set_online(owner, true);
        }
        assert_eq!(
            read("/sys/bus/event_source/devices/uncore_model_0/cpumask"),
            "0,3"
        );
        sleep(WHILE);
        assert_accounted_for(&Counted::lines(&counting.stop()));
    });
}

/// The counter is reopened when its package returns, and keeps what it had counted before.
#[test]
fn uncore_returns_with_its_package() {
    despite_a_stall(|| {
        let _model = Model::uncore();
        let counting = count_ticks();
        for online in [false, true] {
            sleep(WHILE);
            set_online(3, online);
            set_online(2, online);
        }
        sleep(WHILE);
        let sockets = Counted::lines(&counting.stop());
        assert_accounted_for(&sockets);
        assert!(sockets[1].value() > 6.0 * 2.0 * WHILE.as_micros() as f64);
    });
}

/// A package that was offline at the start is counted from its arrival.
#[test]
fn uncore_of_a_late_package_is_opened() {
    despite_a_stall(|| {
        let _model = Model::uncore();
        set_online(2, false);
        set_online(3, false);
        let counting = count_ticks();
        sleep(WHILE);
        set_online(3, true);
        sleep(4 * WHILE);
        assert_accounted_for(&Counted::lines(&counting.stop()));
    });
}

/// Eight events on four counters are scaled back to their true rates.
#[test]
fn multiplexed_counts_are_scaled() {
    despite_a_stall(|| {
        let _model = Model::cpu();
        let ran = pmu("stat -j -e task-clock,r01,r02,r03,r04,r05,r06,r07,r08")
            .workload("spin 600")
            .succeeds();
        let [clock, events @ ..] = Counted::lines::<9>(&ran);
        for (rate, event) in (1..).zip(&events) {
            assert_near(
                event.value_if("scaled"),
                f64::from(rate) * 1e3 * clock.value_if("exact"),
                0.1,
            );
        }
        let shares: f64 = events
            .iter()
            .map(|event| event.number("pcnt-running"))
            .sum();
        assert_near(shares, 400.0, 0.05);
    });
}

/// The default events fit, and give perf's ratios.
#[test]
fn default_events_give_ratios() {
    despite_a_stall(|| {
        let _model = Model::cpu();
        let ran = pmu("stat -j").workload("spin 200").succeeds();
        let [.., cycles, instructions, _, misses] = Counted::lines::<8>(&ran);
        for (line, ratio, unit) in [
            (cycles, 1.0, "GHz"),
            (instructions, 2.0, "insn per cycle"),
            (misses, 5.0, "of all branches"),
        ] {
            assert_eq!(
                (line.text("status"), line.text("metric-unit")),
                ("exact", unit)
            );
            assert_near(line.number("metric-value"), ratio, 0.1);
        }
    });
}

/// While another program pins a counter, a group of four never runs: that is said at the start,
/// and it does not keep the other events from counting. A pinned event with no counter is absent.
#[test]
fn starved_events_are_absent_and_explained() {
    let _model = Model::cpu();
    let hog = Counting::start(&mut pmu("stat -a -e r09:D"));
    // The guest says that it is an AMD, where r03 would take a pair of counters.
    let ran = pmu("stat -j -e {r01,r02,r06,r04} -e r05")
        .workload("spin 100")
        .succeeds();
    assert!(
        ran.stderr.starts_with("pmu: ") && ran.stderr.contains("never"),
        "{ran}"
    );
    let [group @ .., alone] = Counted::lines::<5>(&ran);
    for member in group {
        assert_eq!(
            (member.text("status"), member.text("counter-value")),
            ("not-counted", "<not counted>")
        );
        assert!(member.text("reason").contains("pinned"), "{ran}");
    }
    assert!(alone.value() > 0.0);

    let ran = pmu("stat -j -a -e r01:D,r02:D,r06:D,r04:D -- true").succeeds();
    let statuses = Counted::lines(&ran).map(|line| line.text("status").to_owned());
    assert_eq!(
        statuses,
        ["exact", "exact", "exact", "not-counted"],
        "{ran}"
    );
    hog.stop();
}

/// A command's pinned event that loses its counter in mid-run is partial, and exact otherwise.
#[test]
fn an_evicted_event_on_a_command_is_partial() {
    despite_a_stall(|| {
        let _model = Model::cpu();
        for (pinned_by_others, status) in [(4, "partial"), (3, "exact")] {
            let script = "echo begun >&2; read go; workload spin 300";
            let mut stat = pmu("stat -j -e r01:D -- sh -c");
            let mut stat = stat.arg(script).stdin(std::process::Stdio::piped()).start();
            stat.wait_for("begun");
            let _hog = pmu_tests::RawEvent::hog(0x07, pinned_by_others, 0..4);
            stat.send_line("");
            let ran = stat.finish().exited(0);
            let [line] = Counted::lines(&ran);
            assert_eq!(line.text("status"), status, "{ran}");
        }
    });
}
