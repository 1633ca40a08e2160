//! IBS from the driver's raw payload to decoded samples. `tests/README.md` has the scripts.

use std::thread;
use std::time::Duration;

use pmu_tests::guest::{hide_kernel_symbols, set_online};
use pmu_tests::samples::{Sampling, count};
use pmu_tests::{Run, pmu, run_on, workload};
use serde_json::{Value, json};

use crate::spinner::Spinner;

/// Asserts that `seen` goes through `script` in order, twice or more, from any step on.
#[track_caller]
fn assert_follows(seen: &[Value], script: &[Value]) {
    let from = |step| script.iter().cycle().skip(step).take(seen.len()).eq(seen);
    assert!(
        seen.len() >= 2 * script.len() && (0..script.len()).any(from),
        "{}",
        json!(seen)
    );
}

/// Both PMUs at once give decoded samples with stacks and counters, before and after their CPU
/// has been away.
fn registers_arrive_decoded_across_hotplug() {
    hide_kernel_symbols();
    let mut stream = Sampling::start(&mut pmu(
        "stream -C 2 -e ibs_op/period=2000001/,ibs_fetch/period=1000000/ --call-graph fp --read cpu-clock --json",
    ));
    workload("spin 80 --cpu 2").succeeds();
    set_online(2, false);
    set_online(2, true);
    // The gap is reported once every event of the CPU is open again.
    stream.0.wait_for("\"gap\"");
    workload("spin 80 --cpu 2").succeeds();
    let ran = stream.stop();
    assert!(
        ran.stderr.contains("2000001 is rounded to 2000000"),
        "{ran}"
    );
    assert_eq!(ran.summary()["lost"], 0);

    let no_access = json!([10, 3, null, null, null]);
    let access = |op: &str, offset: u64, latency: u64| {
        let [addr, phys_addr] =
            [0x1000_0000, 0x2000_0000].map(|base| format!("{:#x}", base + offset));
        json!([10 + latency, 3, op, addr, phys_addr])
    };
    let mut ops = vec![
        no_access.clone(),
        no_access.clone(),
        access("load", 0x2000, 0),
        access("store", 0x3010, 0),
    ];
    ops.extend(
        (4..)
            .zip([12, 50, 150, 300, 600])
            .map(|(step, latency)| access("load", step << 12, latency)),
    );
    ops.push(no_access);
    let fetches = [
        json!([5, false]),
        json!([15, true]),
        json!([25, false]),
        json!([305, false]),
    ];

    let (samples, back) = (
        ran.records("sample"),
        ran.records("gap")[0]["start"].as_u64(),
    );
    for sample in &samples {
        assert!(!sample["stack"].as_array().unwrap().is_empty(), "{sample}");
        assert!(sample["counters"].get("cpu-clock").is_some(), "{sample}");
    }
    let (before, after): (Vec<_>, Vec<_>) = samples
        .iter()
        .partition(|sample| sample["time"].as_u64() < back);
    for samples in [before, after] {
        let of_kind = |kind: &'static str| {
            let samples = samples
                .iter()
                .filter(move |sample| sample["ibs"]["kind"] == kind);
            samples.map(|sample| (&sample["ibs"], &sample["mem"]))
        };
        let op = |(ibs, mem): (&Value, &Value)| {
            json!([
                ibs["tag_to_retire"],
                ibs["completion_to_retire"],
                mem["op"],
                mem["addr"],
                mem["phys_addr"]
            ])
        };
        assert_follows(&Vec::from_iter(of_kind("op").map(op)), &ops);
        let fetch = |(ibs, _): (&Value, _)| json!([ibs["latency"], ibs["l1_tlb_miss"]]);
        assert_follows(&Vec::from_iter(of_kind("fetch").map(fetch)), &fetches);
    }
}
run_on!(registers_arrive_decoded_across_hotplug: zen4_6_1, zen3_6_12);

/// The target's samples are kept and no others, though on 6.1 the driver takes no task.
fn only_the_target_is_sampled() {
    hide_kernel_symbols();
    let [target, other] = [[1, 2], [1, 3]].map(|cpus| Spinner::stopped(&cpus));
    let words = format!("stream -e ibs_op// -c 2000000 --json -p {}", target.pid());
    let stream = Sampling::start(&mut pmu(&words));
    thread::scope(|scope| {
        for process in [&target, &other] {
            scope.spawn(|| process.run_for(Duration::from_millis(150)));
        }
    });
    let ran = stream.stop();
    let samples = ran.records("sample");
    assert_eq!(
        count(&samples, "pid", target.pid()),
        samples.len() as u64,
        "{ran}"
    );
    assert!(
        [1, 2].iter().all(|&cpu| count(&samples, "cpu", cpu) > 10),
        "{ran}"
    );
    assert_eq!(ran.summary()["lost"], 0);
}
run_on!(only_the_target_is_sampled: zen3_6_1, zen4_6_12);

/// Each filter keeps exactly its steps of the script, and counts the others apart from losses.
fn operation_and_latency_filters_are_exact() {
    hide_kernel_symbols();
    let cases: [(&str, &[u64]); 3] = [
        ("--mem-op store", &[0x3008]),
        (
            "--mem-op load",
            &[0x2000, 0x4000, 0x5000, 0x6000, 0x7000, 0x8000],
        ),
        ("--min-latency 300", &[0x7000, 0x8000]),
    ];
    for (flags, kept) in cases {
        let ran = pmu("stream -C 1 -e ibs_op// -c 2000000 --json")
            .words(flags)
            .workload("spin 100 --cpu 1")
            .succeeds();
        let seen = Vec::from_iter(
            ran.records("sample")
                .iter()
                .map(|sample| sample["mem"]["addr"].clone()),
        );
        let script = kept
            .iter()
            .map(|offset| json!(format!("{:#x}", 0x1000_0000 + offset)));
        assert_follows(&seen, &Vec::from_iter(script));
        let summary = ran.summary();
        let rounds = (seen.len() as u64 + summary["filtered"].as_u64().unwrap()) / 10;
        let due = rounds as usize * kept.len();
        assert!(
            (due..=due + kept.len()).contains(&seen.len()),
            "{flags}: {summary}"
        );
        assert_eq!(summary["lost"], 0);
    }
}
run_on!(operation_and_latency_filters_are_exact: zen3_6_1, zen4_6_12);

/// `:u` and `:k` keep their own side. As when the kernel applies them, that is not filtering.
fn privilege_levels_are_kept_apart() {
    hide_kernel_symbols();
    for (event, in_kernel) in [("ibs_op//u", false), ("ibs_op/swfilt,cnt_ctl/k", true)] {
        let ran = pmu("stream -c 1000000 --json -e")
            .arg(event)
            .workload("getppid 100000")
            .succeeds();
        let samples = ran.records("sample");
        let is_kernel = |sample: &Value| sample["ip"].as_str().unwrap().starts_with("0xffff");
        assert!(
            samples.len() > 5 && samples.iter().all(|sample| is_kernel(sample) == in_kernel),
            "{ran}"
        );
        let summary = ran.summary();
        assert_eq!([&summary["filtered"], &summary["lost"]], [0, 0], "{event}");
    }
}
run_on!(privilege_levels_are_kept_apart: zen4_6_1, zen3_6_12);
