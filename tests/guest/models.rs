//! The guest and its model PMUs behave as `tests/README.md` says, as perf sees them.

use pmu_tests::guest::{self, Model, kernel_series, online_cpus};
use pmu_tests::{Run, assert_near, perf, scratch, tool, wait_until};

/// A row of `perf stat`: the count, unless there is none, and the microseconds on a counter.
struct Row {
    count: Option<f64>,
    microseconds: f64,
    share: f64,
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
            share: columns.get(4)?.parse::<f64>().ok()? / 1e2,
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

/// Four events fit, equal offcore values share a register, and a third value must take turns.
#[test]
fn cpu_counts_and_multiplexes() {
    let _model = Model::cpu();
    let offcore = |values: [u8; 3]| {
        values
            .map(|value| format!("cpu/event=0xb7,umask=1,offcore_rsp={value}/"))
            .join(",")
    };
    let rows = stat(&format!("-e {{cycles,{}}}", offcore([7, 7, 9])));
    for (row, rate) in rows.iter().zip([1000.0, 7.0, 7.0, 9.0]) {
        assert_rate(row, rate);
        assert!(row.share > 0.999);
    }
    let rows = stat(&format!("-e {}", offcore([7, 8, 9])));
    let on_counters: f64 = rows.iter().map(|row| row.share).sum();
    assert!((on_counters - 2.0).abs() < 0.2, "{on_counters}");
}

/// A group of five is refused, and one of four never runs beside a pinned event.
#[test]
fn cpu_refuses_and_starves_groups() {
    let _model = Model::cpu();
    assert_eq!(stat("-e {r1,r2,r3,r4,r5}")[4].count, None);
    let rows = stat("-e r9:D,{r1,r2,r3,r4}");
    assert_rate(&rows[0], 9.0);
    assert!(rows[1..].iter().all(|row| row.count.is_none()));
}

/// Keeps perf from reading the kernel's symbols, which takes seconds under emulation.
fn hide_kernel_symbols() -> guest::Setting {
    guest::Setting::sysctl("kernel.kptr_restrict", "2")
}

/// The core model's samples land where the time goes.
#[test]
fn cpu_samples() {
    let (_model, _hidden) = (Model::cpu(), hide_kernel_symbols());
    let dir = scratch();
    let mut record = perf("record -B -N --no-bpf-event --synth=no -F 200 -e cycles");
    record.current_dir(&dir).workload("spin 300").succeeds();
    let script = perf("script -F ip,sym").current_dir(&dir).succeeds();
    assert!(script.stdout.contains("spin_here"), "{script}");
}

/// Scripted register sets arrive once and in order; `exclude_*` and, on 6.1, tasks are refused.
#[test]
fn ibs_delivers_its_script() {
    let (model, _hidden) = (Model::ibs(""), hide_kernel_symbols());
    let dir = scratch();
    let record = |words| {
        let mut perf = perf("record -B -N --no-bpf-event --synth=no -R -c 65536");
        perf.current_dir(&dir).words(words).start()
    };
    for ip in ["1230", "4560", "7890"] {
        model.set("op", &format!("60000 {ip} 0 0 1 0 0 0"));
    }
    let recorder = record("-a -e ibs_op/cnt_ctl=1/");
    wait_until("three samples", || model.get("op_delivered") == 3);
    recorder.interrupt();
    let script = perf("script -F ip").current_dir(&dir).succeeds();
    let ips: Vec<_> = script.stdout.split_whitespace().collect();
    assert_eq!(ips, ["1230", "4560", "7890"]);

    assert!(!record("-a -e ibs_fetch//u true").finish().status.success());
    let per_task = record("-e ibs_op// true").finish();
    assert_eq!(
        per_task.status.success(),
        kernel_series() > (6, 1),
        "{per_task}"
    );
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
