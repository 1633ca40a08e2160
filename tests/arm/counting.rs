//! What the driver does with more events than counters, and whether the planner foresaw it.

use pmu_tests::{Counted, Run, assert_near, despite_a_stall, pmu};

/// So many cycle events, with names of their own.
fn cycles(count: usize) -> String {
    let event = |n| format!("armv8_pmuv3/cpu_cycles,name=c{n}/");
    (0..count).map(event).collect::<Vec<_>>().join(",")
}

/// Counts `events`, checks each share of time against the plan, and gives the true count too.
#[track_caller]
fn count_as_planned(events: &str) -> (Vec<Counted>, f64) {
    let plan = pmu("plan --json -e").arg(events).run().json();
    let ran = pmu("stat -j -e")
        .arg(format!("{events},task-clock"))
        .workload("spin 1500 --cpu 1")
        .succeeds();
    let mut counts = Counted::all(&ran);
    let nanoseconds = counts.pop().unwrap().value_if("exact") * 1e6;
    let planned = plan["events"].as_array().unwrap();
    assert_eq!(planned.len(), counts.len(), "{plan}\n{ran}");
    for (planned, count) in planned.iter().zip(&counts) {
        let share = count.0["pcnt-running"].as_f64().unwrap_or(0.0) / 100.0;
        let error = share - planned["coverage"].as_f64().unwrap();
        assert!(error.abs() < 0.15, "{planned}\n{ran}");
    }
    (counts, nanoseconds)
}

/// Seven events have a counter each.
#[test]
fn seven_events_are_exact() {
    despite_a_stall(|| {
        let (counts, truth) = count_as_planned(&format!("{{{}}}", cycles(7)));
        for count in counts {
            assert_near(count.value_if("exact"), truth, 0.15);
        }
    });
}

/// Fourteen events take turns, are marked as scaled, and scale to the true count.
#[test]
fn multiplexed_events_scale_to_the_truth() {
    despite_a_stall(|| {
        let (counts, truth) = count_as_planned(&cycles(14));
        for count in counts {
            assert_near(count.value_if("scaled"), truth, 0.3);
        }
    });
}

/// A group that needs every counter never runs beside a pinned event, and says why.
#[test]
fn a_pinned_event_starves_a_full_group() {
    despite_a_stall(|| {
        let (counts, truth) = count_as_planned(&format!("cycles:D,{{{}}}", cycles(7)));
        assert_near(counts[0].value_if("exact"), truth, 0.15);
        for starved in &counts[1..] {
            assert_eq!(starved.text("status"), "not-counted");
            assert!(starved.text("reason").contains("pinned"), "{}", starved.0);
        }
    });
}

/// The driver would open a group of eight and never run it, so pmu refuses it.
#[test]
fn a_group_of_eight_is_refused() {
    let ran = pmu("stat -e")
        .arg(format!("{{{}}}", cycles(8)))
        .workload("spin 1")
        .exits(2);
    assert!(ran.stderr.contains("counter"), "{ran}");
}
