//! The guest and its model PMU behave as `tests/README.md` says, as perf sees them.

use pmu_tests::guest::{self, Model, online_cpus};
use pmu_tests::{Run, assert_near, perf, tool};

/// A row of `perf stat`: the count, unless there is none, and the microseconds on a counter.
struct Row {
    count: Option<f64>,
    microseconds: f64,
}

fn stat(words: &str) -> Vec<Row> {
    let ran = perf("stat -x ; --no-scale")
        .words(words)
        .workload("spin 300 --cpu 1")
        .succeeds();
    let row = |line: &str| {
        let columns: Vec<_> = line.split(';').collect();
        Some(Row {
            count: columns[0].parse().ok(),
            microseconds: columns.get(3)?.parse::<f64>().ok()? / 1e3,
        })
    };
    ran.stderr.lines().filter_map(row).collect()
}

#[track_caller]
fn assert_rate(row: &Row, rate: f64) {
    assert_near(row.count.unwrap() / row.microseconds, rate, 0.2);
}

/// Boxes count at their weights, and a package's owner moves, leaves and returns.
#[test]
fn uncore_counts_and_changes_owner() {
    let _model = Model::uncore();
    let rows = stat("-a -e uncore_model_1/ticks/,uncore_model_0/level/");
    assert_rate(&rows[0], (2.0 + 4.0) / 2.0);
    assert_eq!(rows[1].count, Some(300.0));

    let owners = || guest::read("/sys/bus/event_source/devices/uncore_model_0/cpumask");
    assert_eq!(owners(), "0,2");
    let _owner = guest::offline(2);
    assert_eq!(owners(), "0,3");
    let heir = guest::offline(3);
    assert_eq!(owners(), "0");
    drop(heir);
    assert_eq!(owners(), "0,3");
}

/// A suspend stops the other CPUs and brings them back, and the guest's root survives it.
#[test]
fn suspend_cycles_the_cpus() {
    guest::suspend();
    let log = tool("dmesg", "").succeeds().stdout;
    let (_, since) = log.rsplit_once("suspend entry").unwrap();
    assert!(since.contains("CPU 3 is now offline"), "{since}");
    assert_eq!(online_cpus(), [0, 1, 2, 3]);
}
