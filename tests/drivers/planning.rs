//! What `pmu plan` says without opening anything, held against what each driver does.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use pmu_tests::guest::{Machine, Setting, kernel_series, machine};
use pmu_tests::{Counted, RawAttr, RawEvent, Run, announce, assert_near, pmu, run_on, test_data};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::Value;

const GROUPS: usize = 120;

/// Each core PMU, with the file or folder of its vendor's table.
fn core_tables() -> &'static [(&'static str, &'static str)] {
    match machine() {
        Machine::Zen3 => &[("cpu", "linux-pmu-events-GPL/x86/amdzen3")],
        Machine::Zen4 => &[("cpu", "linux-pmu-events-GPL/x86/amdzen4")],
        Machine::Skylake => &[("cpu", "intel-perfmon/SKX/events/skylakex_core.json")],
        Machine::Spr => &[("cpu", "intel-perfmon/SPR/events/sapphirerapids_core.json")],
        _ => &[
            (
                "cpu_core",
                "intel-perfmon/ADL/events/alderlake_goldencove_core.json",
            ),
            (
                "cpu_atom",
                "intel-perfmon/ADL/events/alderlake_gracemont_core.json",
            ),
        ],
    }
}

fn core_events(table: &Path) -> Vec<String> {
    if let Ok(files) = fs::read_dir(table) {
        let files = BTreeSet::from_iter(files.flatten().map(|file| file.path()));
        return files.iter().flat_map(|file| core_events(file)).collect();
    }
    let text = fs::read_to_string(table).unwrap();
    let core = text.split('{').filter(|entry| !entry.contains("\"Unit\""));
    let name = |entry: &str| {
        Some(
            entry
                .split_once("\"EventName\"")?
                .1
                .split('"')
                .nth(1)?
                .to_owned(),
        )
    };
    // pmu refuses Gracemont's streaming writes, whose bits the driver does not take.
    core.filter_map(name)
        .filter(|name| !name.contains("STREAMING_WR"))
        .collect()
}

/// Whether the kernel opens the planned `events` as a group, and at once finds it counters.
fn runs(events: &[Value]) -> bool {
    let hex = |text: &Value| u64::from_str_radix(&text.as_str().unwrap()[2..], 16).unwrap();
    let attr = |(at, event): (usize, &Value)| RawAttr {
        kind: event["type"].as_u64().unwrap() as u32,
        config: hex(&event["config"]),
        config1: hex(&event["config1"]),
        pinned: at == 0,
    };
    let attrs = Vec::from_iter(events.iter().enumerate().map(attr));
    let cpu = events[0]["cpus"][0].as_u64().unwrap() as u32;
    RawEvent::group(&attrs, cpu).is_ok_and(|group| {
        group[0].enable();
        group[0].times().is_some()
    })
}

/// A weak group is split exactly if the driver would refuse or starve it, with and without the watchdog.
fn seeded_vendor_groups_run_as_planned() {
    let Some(tables) = test_data("events") else {
        return;
    };
    let mut runner = TestRunner::deterministic();
    let (mut lists, mut sizes) = (Vec::new(), Vec::new());
    for (pmu, table) in core_tables() {
        let event = prop_oneof![
            8 => prop::sample::select(core_events(&tables.join(table))),
            1 => prop::sample::select(vec!["cycles", "instructions", "r13c"]).prop_map(String::from),
        ];
        let any_group = prop::collection::vec(event, 3..=10);
        for _ in 0..GROUPS / core_tables().len() {
            let (names, group) = (
                any_group.new_tree(&mut runner).unwrap().current(),
                sizes.len(),
            );
            let named = |(at, name)| format!("{pmu}/{name},name=g{group}e{at}/");
            let events = Vec::from_iter(names.iter().enumerate().map(named));
            lists.push(format!("{{{}}}:W", events.join(",")));
            sizes.push(names.len());
        }
    }
    let mut whole_counts = Vec::new();
    for watchdog in ["1", "0"] {
        let _watchdog = Setting::sysctl("kernel.nmi_watchdog", watchdog);
        let mut plan = pmu("plan --json --events-dir");
        let plan = plan
            .arg(&tables)
            .arg("-e")
            .arg(lists.join(","))
            .succeeds()
            .json();
        let warnings = plan["warnings"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(Value::as_str);
        let splits = Vec::from_iter(warnings.filter(|warning| warning.contains("is split")));
        let (mut events, mut whole) = (&plan["events"].as_array().unwrap()[..], 0);
        for (group, (list, &size)) in lists.iter().zip(&sizes).enumerate() {
            let planned = !splits
                .iter()
                .any(|split| split.contains(&format!("g{group}e")));
            let seen = runs(events.split_off(..size).unwrap());
            assert_eq!(planned, seen, "with the watchdog at {watchdog}: {list}");
            whole += usize::from(seen);
        }
        assert!((20..GROUPS - 20).contains(&whole), "too easy: {whole} run");
        whole_counts.push(whole);
    }
    announce(&format!(
        "of {GROUPS} groups, {whole_counts:?} run with and without the watchdog"
    ));
}
run_on!(seeded_vendor_groups_run_as_planned:
    zen3_6_12, zen4_6_1, skylake_6_12, spr_6_1, spr_6_12, alderlake_6_1, alderlake_6_12);

/// Every generic hardware and cache event is promised a counter exactly if the driver has it.
fn generic_events_exist_as_planned() {
    let listed =
        ["hw", "hwcache"].map(|kind| pmu(&format!("list --json {kind}")).succeeds().json());
    let listed = listed
        .iter()
        .flat_map(|list| list["events"].as_array().unwrap());
    let names = Vec::from_iter(listed.flat_map(|event| event["name"].as_str()));
    let plan = pmu("plan --json -e").arg(names.join(",")).succeeds().json();
    let events = plan["events"].as_array().unwrap();
    assert!(events.len() >= 42 && events.iter().any(|event| event["coverage"] == 0.0));
    for event in events {
        assert_eq!(
            event["coverage"] != 0.0,
            runs(std::slice::from_ref(event)),
            "{event}"
        );
    }
}
run_on!(generic_events_exist_as_planned: zen3_6_1, zen4_6_12, skylake_6_1, spr_6_12, alderlake_6_1);

/// Beside eight general events, `r13c` runs only where the kernel gives it the fixed counter.
fn reference_cycles_run_as_planned() {
    let ran = pmu("stat -j -e {r13c,r90,r91,r92,r93,r94,r95,r96,r97}")
        .workload("spin 20")
        .run();
    match kernel_series() {
        (6, 1) => assert!(ran.exited(2).stderr.contains("9 hardware events")),
        _ => Counted::lines::<9>(&ran)
            .iter()
            .for_each(|line| assert!(line.value_if("exact") > 0.0)),
    }
}
run_on!(reference_cycles_run_as_planned: spr_6_1, spr_6_12);

/// Eight events on the L3's six counters each run for three quarters of the time, as under perf.
fn uncore_events_keep_every_counter_busy() {
    let events = Vec::from_iter((1..=8).map(|code| format!("amd_l3/event={code}/")));
    let ran = pmu("stat -a -j --duration 0.5 -e")
        .arg(events.join(","))
        .succeeds();
    for line in Counted::lines::<8>(&ran) {
        assert_near(line.number("pcnt-running"), 75.0, 0.1);
    }
}
run_on!(uncore_events_keep_every_counter_busy: zen4_6_1, zen4_6_12);
