//! Every overflow is a sample or a reported loss, and a recording says how precise its samples are.

use pmu_tests::guest::{hide_kernel_symbols, kernel_series, machine};
use pmu_tests::samples::{Sampling, count};
use pmu_tests::{
    Counted, RawEvent, Run, assert_near, perf, pmu, run_on, scratch, workload, workload_path,
};

const PERIOD: f64 = 500_000.0;

/// Samples `cycles` and `more` while perf counts the cycles of `workload`. Gives the overflows that
/// this count stands for, and the workload's samples and the losses that were reported.
fn overflows(more: &str, workload: &str) -> [f64; 3] {
    hide_kernel_symbols();
    let dir = scratch();
    let events = format!("cycles/period={PERIOD},name=sampled/{more}");
    let ran = pmu(&format!(
        "record -q -g -e {events} -- perf stat -j -e cycles"
    ))
    .arg(workload_path())
    .words(workload)
    .current_dir(&dir)
    .succeeds();
    let [cycles] = Counted::lines(&ran);
    let report = pmu("report --json --sort comm")
        .current_dir(&dir)
        .succeeds()
        .json();
    let events = report["events"].as_array().unwrap();
    let sampled = events
        .iter()
        .find(|event| event["event"] == "sampled")
        .unwrap();
    let rows = sampled["rows"].as_array().unwrap();
    let row = rows.iter().find(|row| row["comm"] == "workload").unwrap();
    let [delivered, lost] =
        [&row["self"]["samples"], &report["summary"]["lost"]].map(|n| n.as_f64().unwrap());
    [cycles.value() / PERIOD, delivered, lost]
}

/// An NMI that lands in the handling of a page fault's sample still gives its own.
fn samplers_do_not_hide_each_other() {
    let [due, delivered, lost] = overflows(",page-faults/period=1/", "faults 4000");
    assert_near(delivered, due, 0.05);
    assert_eq!(lost, 0.0);
}
run_on!(samplers_do_not_hide_each_other: zen4_6_12, zen3_6_1);

/// The kernel skips our program while another tool's runs, and each such sample is reported.
fn samples_under_another_tracer_are_counted() {
    let [due, delivered, lost] = overflows("", "traced 15000");
    assert!(lost > due / 5.0, "{lost} of {due}");
    assert_near(delivered + lost, due, 0.05);
}
run_on!(samples_under_another_tracer_are_counted: zen4_6_12, zen3_6_1, spr_6_12);

/// The default event is as precise as perf's, and perf finds that in the recording.
fn the_default_event_is_precise() {
    hide_kernel_symbols();
    let dir = scratch();
    let here = |mut command: std::process::Command| command.current_dir(&dir).succeeds().stdout;
    let precise_ip = || {
        let attr = here(perf("evlist -v"));
        attr.split_once("precise_ip: ")
            .map(|(_, rest)| rest[..1].to_owned())
    };
    let spin = format!("-- {} spin 30", workload_path().display());
    here(perf(&format!("record -B -N -e cycles:P {spin}")));
    let perfs = precise_ip();
    here(pmu(&format!("record {spin}")));
    assert_eq!(precise_ip(), perfs);
    // Before Linux 6.2, IBS cannot follow a command.
    assert_eq!(
        perfs.is_none(),
        machine().is_amd() && kernel_series() < (6, 2)
    );
    let marks = here(perf("script -F misc,ip"));
    let exact = here(perf("report -D"))
        .matches("PERF_RECORD_SAMPLE(IP, 0x4")
        .count();
    assert_eq!(
        exact > marks.lines().count() / 2,
        perfs.is_some(),
        "{exact}"
    );
}
run_on!(the_default_event_is_precise: zen4_6_12, zen3_6_1, spr_6_1);

/// A pinned sampler that loses its counter in mid-run is named, with the time that it had.
fn an_evicted_sampler_is_reported() {
    hide_kernel_symbols();
    let worker = workload("spin 600000 --cpu 1").start();
    let watch = format!("stream --json -e cycles:D -c 5000000 -p {}", worker.pid());
    let mut sampling = Sampling::start(&mut pmu(&watch));
    sampling.0.wait_for("spin_here");
    let _hogs = RawEvent::hog(0x101, 5, [1]);
    workload("spin 100 --cpu 1").succeeds();
    let ran = sampling.stop();
    assert_eq!(ran.records("multiplexed").len(), 1, "{ran}");
    assert!(ran.stderr.contains("lost its pinned counter"), "{ran}");
}
run_on!(an_evicted_sampler_is_reported: zen4_6_12, zen3_6_1);

/// On a hybrid, time on the other kind of core is not multiplexing, and taking turns is.
fn each_kind_of_core_has_its_own_coverage() {
    let stream = |events: &str, cpus: &str| {
        let mut stream = pmu(&format!("stream --json -c 20000000 -e {events}"));
        let ran = stream
            .workload(&format!("spin 200 --cpu {cpus}"))
            .succeeds();
        ran.records("multiplexed")
    };
    assert_eq!(stream("cycles:u", "1,2"), [] as [serde_json::Value; 0]);
    let crowd = Vec::from_iter((0..12).map(|n| format!("cpu_atom/event=0x11,umask={n}/u")));
    let shares = stream(&crowd.join(","), "1,2");
    let share = |line: &serde_json::Value| {
        line["running_ns"].as_f64().unwrap() / line["enabled_ns"].as_f64().unwrap()
    };
    // Its six counters are busy all the time.
    assert_near(shares.iter().map(share).sum(), 6.0, 0.1);
}
run_on!(each_kind_of_core_has_its_own_coverage: alderlake_6_12, alderlake_6_1);

/// Intel's `slots` samples, unless it leads topdown metrics.
fn slots_can_sample() {
    hide_kernel_symbols();
    let ran = pmu("stream --json -e slots -c 6000000")
        .workload("spin 50")
        .succeeds();
    // A millisecond has that many.
    assert!(
        count(&ran.records("sample"), "symbol", "spin_here") > 45,
        "{ran}"
    );
}
run_on!(slots_can_sample: spr_6_12);
