//! The size of a sample in the file, beside perf's.

use std::collections::BTreeSet;

use pmu_tests::{Run, perf, pmu, require_root, scratch};

/// With the same flags, the least that perf's dump shows for a sample is no more in ours.
#[test]
fn a_sample_is_no_larger_than_perfs() {
    require_root!();
    for flags in [
        "-e page-faults -c 1",
        "-e page-faults -c 1 --sample-cpu",
        "-e page-faults -c 1 --call-graph fp",
        "-e page-faults -F 999",
        "-e cpu-clock",
        "-e page-faults,minor-faults -c 1",
        "-e {page-faults,context-switches}:S -c 1",
        "-e syscalls:sys_enter_exit_group",
    ] {
        let [ours, perfs] = [pmu, perf].map(|tool| {
            let dir = scratch();
            let mut record = tool(&format!("record -N {flags}"));
            record.workload("spin 20").current_dir(&dir).succeeds();
            let dump = perf("report -D").current_dir(&dir).succeeds().stdout;
            let samples = dump.lines().filter(|line| line.contains("RECORD_SAMPLE"));
            let sizes = samples.filter_map(|line| line.split_once("[0x")?.1.split_once(']'));
            let sizes = sizes.map(|(size, _)| u32::from_str_radix(size, 16).unwrap());
            sizes.min().unwrap()
        });
        println!("{flags}: {ours} and {perfs} bytes");
        assert!(ours <= perfs, "{flags}: {ours} against {perfs} bytes");
    }
}

/// pmu knows the CPU of each sample and switch. perf does with `--sample-cpu`, as in its own files.
#[test]
fn every_sample_keeps_its_cpu() {
    require_root!();
    for flag in ["", "--sample-cpu"] {
        let dir = scratch();
        let mut record = pmu(&format!(
            "record -e page-faults -c 1 --switch-events {flag}"
        ));
        (record.workload("faults 200 --cpu 0,1").current_dir(&dir)).succeeds();
        let script = pmu("script --json").current_dir(&dir).succeeds();
        for kind in ["sample", "switch"] {
            let records = script.records(kind).into_iter();
            let cpus = BTreeSet::from_iter(records.map(|record| record["cpu"].as_u64().unwrap()));
            assert!(cpus.contains(&0) && cpus.contains(&1), "{kind}: {cpus:?}");
        }
        let perfs = perf("script").current_dir(&dir).succeeds().stdout;
        assert_eq!(perfs.contains("[001]"), !flag.is_empty(), "{perfs}");
    }
}

/// A clock's samples do not hold their period, and both tools know it.
#[test]
fn a_fixed_period_is_known() {
    require_root!();
    for mut recorder in [perf("record -N"), pmu("record")] {
        let dir = scratch();
        recorder.words("-e cpu-clock -F 1000").workload("spin 50");
        recorder.current_dir(&dir).succeeds();
        let perfs = perf("script -F period").current_dir(&dir).succeeds().stdout;
        let periods = BTreeSet::from_iter(perfs.split_whitespace());
        assert_eq!(periods, BTreeSet::from(["1000000"]));
        let ours = pmu("script --json").current_dir(&dir).succeeds();
        let ours = ours.records("sample");
        assert!(ours.iter().all(|sample| sample["period"] == 1_000_000));
    }
}
