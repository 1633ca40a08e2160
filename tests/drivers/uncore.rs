//! `pmu stat` on AMD's uncore PMUs, and on the model of Intel's boxes.

use std::thread::sleep;
use std::time::Duration;

use pmu_tests::guest::{Machine, Model, machine, rate_of, read, set_online};
use pmu_tests::{Counted, Counting, Run, assert_near, pmu, run_on};

const WHILE: Duration = Duration::from_millis(300);

/// Asserts that each socket counted at their true rate, and that counted time and gaps
/// together cover the time that the undisturbed socket 0 counted, and no more.
#[track_caller]
fn assert_accounted_for([steady, disturbed]: &[Counted; 2]) {
    for (line, rate) in [(steady, rate_of(7)), (disturbed, 2.0 * rate_of(7))] {
        let microseconds = line.number("event-runtime") / 1e3;
        assert_near(line.value() / microseconds, rate, 0.01);
    }
    assert_eq!(
        [steady.text("status"), disturbed.text("status")],
        ["exact", "partial"]
    );
    let covered = disturbed.number("event-runtime") + disturbed.number("gap-ns");
    assert_near(covered, steady.number("event-runtime"), 0.05);
}

fn count_ticks() -> Counting {
    Counting::start(&mut pmu("stat -j -a --per-socket -e amd_df/event=7/"))
}

/// The L3, the data fabric and both memory controllers count at their rates, on each socket.
fn each_pmu_counts_on_each_socket() {
    let mut pmus = vec!["amd_l3", "amd_df"];
    if machine() == Machine::Zen4 {
        pmus.push("amd_umc");
    }
    for name in pmus {
        let ran = pmu(&format!(
            "stat -j -a --per-socket -e {name}/event=0x0a/ -- sleep 0.1"
        ))
        .succeeds();
        for (speed, line) in [1.0, 2.0].into_iter().zip(Counted::lines::<2>(&ran)) {
            let microseconds = line.number("event-runtime") / 1e3;
            assert_near(
                line.value_if("exact") / microseconds,
                speed * rate_of(0x0a),
                0.01,
            );
        }
    }
}
run_on!(each_pmu_counts_on_each_socket: zen3_6_1, zen4_6_12);

/// Boxes are merged and each package is opened once, with a command as the target too.
fn uncore_units_and_boxes() {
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
}
run_on!(uncore_units_and_boxes: spr_6_1, spr_6_12);

/// The counter follows its owner, is not opened twice, and admits the time that the moves took.
fn uncore_follows_its_owner() {
    let counting = count_ticks();
    for owner in [2, 3, 2, 3, 2] {
        set_online(owner, false);
        set_online(owner, true);
    }
    assert_eq!(read("/sys/bus/event_source/devices/amd_df/cpumask"), "0,3");
    sleep(WHILE);
    assert_accounted_for(&Counted::lines(&counting.stop()));
}
run_on!(uncore_follows_its_owner: zen3_6_1, zen4_6_12);

/// The counter is reopened when its package returns, and keeps what it had counted before.
fn uncore_returns_with_its_package() {
    let counting = count_ticks();
    for online in [false, true] {
        sleep(WHILE);
        set_online(3, online);
        set_online(2, online);
    }
    sleep(WHILE);
    let sockets = Counted::lines(&counting.stop());
    assert_accounted_for(&sockets);
    assert!(sockets[1].value() > 2.0 * rate_of(7) * 2.0 * WHILE.as_micros() as f64);
}
run_on!(uncore_returns_with_its_package: zen4_6_1, zen3_6_12);

/// A package that was offline at the start is counted from its arrival.
fn uncore_of_a_late_package_is_opened() {
    set_online(2, false);
    set_online(3, false);
    let counting = count_ticks();
    sleep(WHILE);
    set_online(3, true);
    sleep(4 * WHILE);
    assert_accounted_for(&Counted::lines(&counting.stop()));
}
run_on!(uncore_of_a_late_package_is_opened: zen3_6_1, zen4_6_12);
