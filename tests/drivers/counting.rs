//! `pmu stat` on core counters, whose counts are known functions of time.

use pmu_tests::guest::rate_of;
use pmu_tests::{Counted, Counting, Run, assert_near, pmu, run_on};

/// Eight events on four counters are scaled back to their true rates.
fn multiplexed_counts_are_scaled() {
    let ran = pmu("stat -j -e task-clock,r11,r12,r13,r14,r15,r16,r17,r18")
        .workload("spin 600")
        .succeeds();
    let [clock, events @ ..] = Counted::lines::<9>(&ran);
    for (code, event) in (0x11..).zip(&events) {
        assert_near(
            event.value_if("scaled"),
            rate_of(code) * 1e3 * clock.value_if("exact"),
            0.1,
        );
    }
    let shares: f64 = events
        .iter()
        .map(|event| event.number("pcnt-running"))
        .sum();
    assert_near(shares, 400.0, 0.05);
}
run_on!(multiplexed_counts_are_scaled: skylake_6_1, skylake_6_12);

/// The default events fit, and give perf's ratios.
fn default_events_give_ratios() {
    let ran = pmu("stat -j").workload("spin 200").succeeds();
    let lines = Counted::all(&ran);
    for (event, ratio, unit) in [
        ("cycles", 1.0, "GHz"),
        ("instructions", 2.0, "insn per cycle"),
        ("branch-misses", 5.0, "of all branches"),
    ] {
        let line = lines
            .iter()
            .find(|line| line.text("event") == event)
            .unwrap();
        assert_eq!(
            (line.text("status"), line.text("metric-unit")),
            ("exact", unit)
        );
        assert_near(line.number("metric-value"), ratio, 0.1);
    }
}
run_on!(default_events_give_ratios: zen4_6_1, spr_6_12);

/// While another program pins a counter, a group of four never runs: that is said at the start,
/// and it does not keep the other events from counting. A pinned event with no counter is absent.
fn starved_events_are_absent_and_explained() {
    let hog = Counting::start(&mut pmu("stat -a -e r19:D"));
    let ran = pmu("stat -j -e {r11,r12,r16,r14} -e r15")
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

    let ran = pmu("stat -j -a -e r11:D,r12:D,r16:D,r14:D -- true").succeeds();
    let statuses = Counted::lines(&ran).map(|line| line.text("status").to_owned());
    assert_eq!(
        statuses,
        ["exact", "exact", "exact", "not-counted"],
        "{ran}"
    );
    hog.stop();
}
run_on!(starved_events_are_absent_and_explained: skylake_6_1, skylake_6_12);

/// A command's pinned event that loses its counter in mid-run is partial, and exact otherwise.
fn an_evicted_event_on_a_command_is_partial() {
    for (pinned_by_others, status) in [(4, "partial"), (3, "exact")] {
        let script = "echo begun >&2; read go; workload spin 300";
        let mut stat = pmu("stat -j -e r11:D -- sh -c");
        let mut stat = stat.arg(script).stdin(std::process::Stdio::piped()).start();
        stat.wait_for("begun");
        let _hog = pmu_tests::RawEvent::hog(0x17, pinned_by_others, 0..4);
        stat.send_line("");
        let ran = stat.finish().exited(0);
        let [line] = Counted::lines(&ran);
        assert_eq!(line.text("status"), status, "{ran}");
    }
}
run_on!(an_evicted_event_on_a_command_is_partial: skylake_6_1, skylake_6_12);
