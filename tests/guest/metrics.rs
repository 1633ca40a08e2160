//! Metrics over the model PMUs, whose rates are known.

use pmu_tests::guest::Model;
use pmu_tests::{Ran, Run, Serving, http_get, is_near, pmu, wait_until};
use serde_json::Value;

fn readings(ran: &Ran, name: &str) -> Vec<Value> {
    let mut lines = ran.stat_lines();
    lines.retain(|line| line["metric"] == name);
    assert!(!lines.is_empty(), "{name}: {ran}");
    lines
}

#[track_caller]
fn assert_near(line: &Value, expected: f64) {
    let value = line["metric-value"].as_f64().unwrap_or(f64::NAN);
    assert!(is_near(value, expected, 0.1), "{line} is not {expected}");
}

/// Six events take turns on four counters, and each ratio is still right in each interval.
/// A metric whose events the PMU lacks has a cause and no value.
#[test]
fn built_in_ratios_survive_multiplexing() {
    let _model = Model::cpu();
    let ran = pmu("stat -a -j -I 500 --interval-count 2 -M core,cache").succeeds();
    for (name, expected) in [
        ("ipc", 2.0),
        ("branch_miss_rate", 5.0),
        ("cache_miss_rate", 10.0),
    ] {
        let lines = readings(&ran, name);
        assert_eq!(lines.len(), 2);
        for line in lines {
            assert_near(&line, expected);
            assert_eq!(line["status"], "scaled");
        }
    }
    let absent = &readings(&ran, "l1d_miss_rate")[0];
    assert_eq!(
        (absent.get("metric-value"), &absent["status"]),
        (None, &"not-supported".into())
    );
    assert!(
        absent["reason"].as_str().unwrap().contains("L1-dcache"),
        "{absent}"
    );
}

/// Units, boxes and the number of CPUs apply socket by socket. A socket's count is never divided
/// by that of one CPU.
#[test]
fn uncore_metrics_follow_the_rows() {
    let _model = Model::uncore();
    let formulas = "watts=uncore_model/energy//duration_time,\
        levels=uncore_model/level/ / source_count(uncore_model/level/) / #num_cpus,\
        mixed=uncore_model/ticks/ / cpu-clock";
    let stat = |flags| {
        pmu("stat -a -j --duration 1 -M")
            .arg(formulas)
            .words(flags)
            .succeeds()
    };
    let sockets = stat("--per-socket");
    for (socket, weight) in [3.0, 6.0].into_iter().enumerate() {
        assert_near(&readings(&sockets, "watts")[socket], weight);
        assert!(readings(&sockets, "mixed")[socket]["metric-value"].as_f64() > Some(0.0));
        assert_eq!(
            readings(&sockets, "levels")[socket]["metric-value"],
            100.0 * weight / 4.0
        );
    }
    let cpus = stat("-A");
    assert!(
        readings(&cpus, "mixed")
            .iter()
            .all(|line| line.get("metric-value").is_none()),
        "{cpus}"
    );
}

/// `serve` has a gauge for a metric with a value, and only a status for one without.
#[test]
fn metrics_are_served() {
    let _model = Model::cpu();
    let serving = Serving::start("-a -M ipc,l1d_miss_rate");
    let mut page = String::new();
    wait_until("an IPC of 2", || {
        page = http_get(&serving.address, "/metrics").unwrap();
        let ipc = page
            .lines()
            .find_map(|line| line.strip_prefix("pmu_metric{metric=\"ipc\"} "));
        ipc.is_some_and(|ipc| (ipc.parse::<f64>().unwrap() - 2.0).abs() < 0.2)
    });
    assert!(!page.contains("pmu_metric{metric=\"l1d"), "{page}");
    assert!(
        page.contains(
            "pmu_metric_status{metric=\"l1d_miss_rate\",unit=\"%\",status=\"not-supported\"}"
        ),
        "{page}"
    );
    serving.running.interrupt();
}
