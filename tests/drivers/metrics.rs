//! Metrics over events whose rates are known.

use pmu_tests::guest::{Model, rate_of};
use pmu_tests::{
    Ran, RawEvent, Run, Serving, http_get, is_near, pmu, run_on, wait_until, workload,
};
use serde_json::Value;

/// AMD's driver has no such events.
const LACKING: &str = "llc=LLC-load-misses/cycles";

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

/// Events take turns beside another program's, and each ratio is still right in each interval.
/// A metric whose events the PMU lacks has a cause and no value.
fn built_in_ratios_survive_multiplexing() {
    let _hog = RawEvent::hog(0x19, 2, 0..4);
    let _busy = workload("spin 600000 --cpu 1").start();
    let ran = pmu(&format!(
        "stat -C 1 -j -I 200 --interval-count 2 -M core,cache_miss_rate,{LACKING}"
    ))
    .succeeds();
    for (name, expected) in [
        ("ipc", 2.0),
        ("branch_miss_rate", 5.0),
        ("cache_miss_rate", 100.0 * rate_of(0x964) / rate_of(0xff60)),
    ] {
        let lines = readings(&ran, name);
        assert_eq!(lines.len(), 2);
        for line in lines {
            assert_near(&line, expected);
            assert_eq!(line["status"], "scaled");
        }
    }
    let absent = &readings(&ran, "llc")[0];
    assert_eq!(
        (absent.get("metric-value"), &absent["status"]),
        (None, &"not-supported".into())
    );
    assert!(
        absent["reason"].as_str().unwrap().contains("LLC-load"),
        "{absent}"
    );
}
run_on!(built_in_ratios_survive_multiplexing: zen3_6_1, zen4_6_12);

/// Units, boxes and the number of CPUs apply socket by socket. A socket's count is never divided
/// by that of one CPU.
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
run_on!(uncore_metrics_follow_the_rows: spr_6_12);

/// `serve` has a gauge for a metric with a value, and only a status for one without.
fn metrics_are_served() {
    let serving = Serving::start(&format!("-a -M ipc,{LACKING}"));
    let mut page = String::new();
    wait_until("an IPC of 2", || {
        page = http_get(&serving.address, "/metrics").unwrap();
        let ipc = page
            .lines()
            .find_map(|line| line.strip_prefix("pmu_metric{metric=\"ipc\"} "));
        ipc.is_some_and(|ipc| (ipc.parse::<f64>().unwrap() - 2.0).abs() < 0.2)
    });
    assert!(!page.contains("pmu_metric{metric=\"llc"), "{page}");
    assert!(
        page.contains("pmu_metric_status{metric=\"llc\",status=\"not-supported\"}"),
        "{page}"
    );
    serving.running.interrupt();
}
run_on!(metrics_are_served: zen4_6_1);

/// Level 1, with Intel's correction in its group, is the emulated machine's and runs all the time.
fn topdown_has_the_known_shares() {
    let ran = pmu("stat -j -M topdown").workload("spin 100").succeeds();
    for (name, share) in [
        ("retiring", 40.0),
        ("bad_speculation", 6.67),
        ("frontend_bound", 20.0),
        ("backend_bound", 33.33),
    ] {
        let line = &readings(&ran, name)[0];
        assert_near(line, share);
        assert_eq!(line["status"], "exact", "{line}");
    }
}
run_on!(topdown_has_the_known_shares: spr_6_1, spr_6_12);
