//! Counts, their statuses and their totals, from made-up readings.

use super::fixture::{cell, event, hardware, snapshot, totals};
use super::snapshot::{CountedOn, EventReading, Fault};
use super::*;
use crate::machine::PmuKind;

fn outcomes(totals: &Totals) -> Vec<(Option<u64>, Status)> {
    let totals = totals.rows.iter().flat_map(|row| &row.totals);
    totals
        .map(|total| (total.count.value, total.count.status))
        .collect()
}

fn cycles(cpu: u32, reading: [u64; 3]) -> EventReading {
    cell(hardware("cycles", 0, 0), cpu, reading)
}

/// `cycles` of one thread, on one kind of hybrid core.
fn roaming(pmu: &str, reading: [u64; 3]) -> EventReading {
    EventReading {
        site: CountedOn::default(),
        ..cell(event("cycles", 0, pmu, PmuKind::Core, 0), 0, reading)
    }
}

/// Each CPU is scaled by its own times, before the sum.
#[test]
fn cpus_are_scaled_before_they_are_added() {
    let cells = vec![cycles(0, [100, 1000, 500]), cycles(1, [100, 1000, 250])];
    assert_eq!(
        outcomes(&totals(cells, AggrMode::Whole)),
        [(Some(600), Status::Scaled)]
    );
}

/// A starved event, and a pinned one that got no counter, are absent and say why.
#[test]
fn what_never_ran_is_absent() {
    let mut pinned = hardware("cycles", 0, 0);
    pinned.modifiers.pinned = true;
    let evicted = EventReading {
        fault: Some(Fault::Unreadable(1)),
        ..cell(pinned, 1, [0, 0, 0])
    };
    let totals = totals(vec![cycles(0, [0, 1000, 0]), evicted], AggrMode::Cpu);
    assert_eq!(outcomes(&totals), [(None, Status::NotCounted); 2]);
    let reason = |row: usize| totals.rows[row].totals[0].count.reason.clone().unwrap();
    assert!(reason(0).contains("NMI watchdog"));
    assert!(reason(1).contains("pinned and no counter"));
}

/// A CPU that was starved, evicted or unwatched spoils the sum; one that was offline does not.
#[test]
fn a_sum_is_partial_only_if_something_was_missed() {
    let idle = || cycles(1, [0, 0, 0]);
    for (other, status) in [
        (idle(), Status::Exact),
        (cycles(1, [0, 1000, 0]), Status::Partial),
        (
            EventReading {
                gap_ns: 5,
                ..idle()
            },
            Status::Partial,
        ),
        (
            EventReading {
                fault: Some(Fault::Unreadable(1)),
                ..idle()
            },
            Status::Partial,
        ),
        (
            EventReading {
                fault: Some(Fault::Unsupported("no".into())),
                ..idle()
            },
            Status::Partial,
        ),
    ] {
        let totals = totals(vec![cycles(0, [7, 1000, 1000]), other], AggrMode::Whole);
        assert_eq!(outcomes(&totals), [(Some(7), status)]);
    }
}

/// A task that stayed on the big cores has an exact total, and nothing counted on the small ones.
#[test]
fn a_hybrid_total_ignores_cores_that_were_not_used() {
    let cells = vec![
        roaming("cpu_core", [867_913, 1000, 1000]),
        roaming("cpu_atom", [0, 1000, 0]),
    ];
    let total = (Some(867_913), Status::Exact);
    assert_eq!(outcomes(&totals(cells.clone(), AggrMode::Whole)), [total]);

    let apart = Aggregation {
        by_pmu: true,
        ..Aggregation::default()
    };
    let apart = Totals::new(&snapshot(cells), apart);
    assert_eq!(outcomes(&apart), [(None, Status::NotCounted), total]);
    assert_eq!(apart.rows[0].totals[0].name, "cpu_atom/cycles/");
}

/// Time on the other kind of core is not scaled for. Time on no counter at all is.
#[test]
fn a_hybrid_total_is_scaled_only_for_multiplexing() {
    let of = |cells| outcomes(&totals(cells, AggrMode::Whole));
    let both = |enabled| {
        vec![
            roaming("cpu_core", [300, enabled, 750]),
            roaming("cpu_atom", [50, enabled, 250]),
        ]
    };
    assert_eq!(of(both(1000)), [(Some(350), Status::Exact)]);
    assert_eq!(of(both(2000)), [(Some(700), Status::Scaled)]);
    assert_eq!(
        of(vec![roaming("cpu_atom", [50, 1000, 250])]),
        [(Some(50), Status::Partial)]
    );
}

/// A `.per-pkg` event is taken from one CPU of each package.
#[test]
fn per_package_events_count_once_a_package() {
    let mut energy = hardware("energy", 0, 0);
    energy.unit.per_package = true;
    let first = cell(energy.clone(), 0, [10, 1, 1]);
    let on = |cpu| EventReading {
        source: first.source.clone(),
        ..cell(energy.clone(), cpu, [10, 1, 1])
    };
    let totals = totals((0..4).map(on).collect(), AggrMode::Whole);
    assert_eq!(outcomes(&totals), [(Some(20), Status::Exact)]);
}

/// An interval is a difference, except for a `.snapshot` event.
#[test]
fn intervals_take_no_difference_of_a_level() {
    let mut level = hardware("level", 1, 0);
    level.unit.snapshot = true;
    let at = |time| {
        snapshot(vec![
            cycles(0, [time * 3, time, time]),
            cell(level.clone(), 0, [80, time, time]),
        ])
    };
    let interval = Totals::new(&at(30).since(&at(10)), Aggregation::default());
    assert_eq!(
        outcomes(&interval),
        [(Some(60), Status::Exact), (Some(80), Status::Exact)]
    );
}

/// Repeated runs give the mean and its standard error.
#[test]
fn repeated_runs_give_a_mean() {
    let runs = [10, 20, 30].map(|value| totals(vec![cycles(0, [value, 1, 1])], AggrMode::Whole));
    let mean = Totals::mean(&runs);
    assert_eq!(outcomes(&mean), [(Some(20), Status::Exact)]);
    let mean = mean.rows[0].totals[0].mean.unwrap();
    assert!((mean.error - 10.0 / 3f64.sqrt()).abs() < 1e-9);
}

/// A count that was cut short is not scaled for the time spent on another kind of core.
#[test]
fn a_cut_count_is_not_inflated_on_hybrid_cores() {
    let setuid = |pmu, reading| EventReading {
        fault: Some(Fault::Setuid),
        ..roaming(pmu, reading)
    };
    let cells = vec![
        setuid("cpu_core", [600, 1000, 600]),
        setuid("cpu_atom", [100, 1000, 400]),
    ];
    assert_eq!(
        outcomes(&totals(cells, AggrMode::Whole)),
        [(Some(700), Status::Partial)]
    );
}
