//! The flight recorder, and runs that are spread over several files.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pmu_tests::samples::count;
use pmu_tests::{
    Controlled, Run, Signal, now, perf, pmu, require_root, scratch, wait_until, workload_path,
};
use serde_json::Value;

/// The files that are named as perf names them, oldest first.
fn series(dir: impl AsRef<Path>) -> Vec<PathBuf> {
    let is_stamp = |stamp: &str| stamp.len() == 16 && stamp.parse::<u64>().is_ok();
    let paths = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths
        .filter(|path| {
            path.extension()
                .is_some_and(|end| is_stamp(end.to_str().unwrap()))
        })
        .collect();
    paths.sort();
    paths
}

/// The samples in `touch_pages` of a file that must be whole. perf must name just as many.
fn faults(file: &Path) -> Vec<Value> {
    let ours = pmu("script --json -i").arg(file).succeeds();
    assert!(
        !ours.stderr.contains("is whole") && ours.summary()["lost"] == 0,
        "{ours}"
    );
    let mut samples = ours.records("sample");
    samples.retain(|sample| sample["symbol"] == "touch_pages");
    assert_eq!(count(&samples, "comm", "workload"), samples.len() as u64);
    let theirs = perf("script -G -F comm,event,ip,sym -i")
        .arg(file)
        .succeeds();
    let is_named = |line: &&str| {
        ["workload", "faults", "touch_pages"]
            .iter()
            .all(|word| line.contains(word))
    };
    assert_eq!(
        theirs.stdout.lines().filter(is_named).count(),
        samples.len(),
        "{theirs}"
    );
    assert!(!theirs.stderr.contains("order"), "{theirs}");
    samples
}

fn heap_kib(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    line.unwrap().trim_end_matches("kB").trim().parse().unwrap()
}

/// Files that were cut in mid-run each name their samples, and together have each fault once.
#[test]
fn rotated_files_add_up() {
    require_root!();
    for flags in [
        "--switch-output=20K",
        "--switch-output -z -g",
        "--overwrite --switch-output",
    ] {
        let dir = scratch();
        let mut record = Controlled::start(pmu("record -e faults -c 1").words(flags), &dir);
        // The workers are forked after the first cut, from a process that began before it.
        record.running.send_line(&format!(
            "{} faults 1500 --processes 2 --wait; echo over",
            workload_path().display()
        ));
        record.running.wait_for("ready");
        record.send("snapshot");
        record.running.send_line("");
        record.send("snapshot");
        record.running.wait_for("over");
        let before = series(&dir).len();
        record.running.signal(Signal::USR2);
        wait_until("another file", || series(&dir).len() > before);
        record.workload("faults 500");
        record.finish();
        let files = series(&dir);
        assert!(
            files.len() >= 4 && !dir.path().join("perf.data").exists(),
            "{files:?}"
        );
        assert_eq!(
            files.iter().map(|file| faults(file).len()).sum::<usize>(),
            3500,
            "{flags}"
        );
    }
}

/// The clock begins new files, and only the latest stay.
#[test]
fn the_number_of_files_is_bounded() {
    require_root!();
    let dir = scratch();
    let mut record = Controlled::start(
        &mut pmu("record -e faults -c 1 --switch-output=1s --switch-max-files 2"),
        &dir,
    );
    record.running.wait_for("written to");
    (0..3).for_each(|_| record.send("snapshot"));
    let ran = record.finish();
    let written = Vec::from_iter(
        ran.stderr
            .lines()
            .filter_map(|line| Some(dir.path().join(line.split_once("written to ")?.1))),
    );
    assert!(written.len() >= 5, "{ran}");
    assert_eq!(series(&dir), written[written.len() - 2..]);
}

/// After ten times its window it has not grown and has written nothing. Its snapshot then holds
/// the last window: every fault of it, with its name and with counters that start from 0.
#[test]
fn a_flight_recorder_keeps_the_last_window() {
    const WINDOW: u64 = 1 << 20;
    /// A sample has 96 bytes here.
    const FAULTS: u64 = WINDOW / 96;
    require_root!();
    let dir = scratch();
    let mut record = Controlled::start(
        &mut pmu("record -e faults -c 1 --read syscalls:sys_enter_mmap --overwrite=1M -m 32M"),
        &dir,
    );
    let mut heap_after = |windows| {
        (0..windows).for_each(|_| record.workload(&format!("faults {FAULTS}")));
        // The recorder has read everything from before the first when it takes the second.
        (0..2).for_each(|_| record.send("evlist"));
        heap_kib(record.running.pid())
    };
    let (early, late) = (heap_after(2), heap_after(10));
    assert!(late < early + 512, "{early} KiB, then {late} KiB");
    record.workload(&format!("faults {} --report long", 2 * FAULTS));
    record.workload("faults 4000");
    assert!(series(&dir).is_empty() && !dir.path().join("perf.data").exists());
    record.send("snapshot");

    let [snapshot] = &series(&dir)[..] else {
        panic!("{}", record.running.stderr())
    };
    assert!((WINDOW..WINDOW * 5 / 4).contains(&snapshot.metadata().unwrap().len()));
    let long: Value = serde_json::from_slice(&fs::read(dir.path().join("long")).unwrap()).unwrap();
    let samples = faults(snapshot);
    let (earlier, last): (Vec<_>, Vec<_>) = samples
        .iter()
        .partition(|sample| sample["pid"] == long["pid"]);
    assert_eq!(last.len(), 4000);
    assert!(
        earlier.len() as u64 > FAULTS - 4000 - 1000,
        "{}",
        earlier.len()
    );
    let first = pmu("script --json -i")
        .arg(snapshot)
        .succeeds()
        .records("sample")
        .remove(0);
    assert!(
        first["counters"]["syscalls:sys_enter_mmap"]["delta"].as_u64() <= Some(1),
        "{first}"
    );

    record.workload("faults 70");
    record.finish();
    assert_eq!(faults(&dir.path().join("perf.data")).len(), 70);
}

/// A snapshot that finds no place is refused, and the next one has its samples.
#[test]
fn a_flight_recorder_outlives_a_failed_snapshot() {
    require_root!();
    let dir = scratch();
    let [folder, away] = ["out", "away"].map(|name| dir.path().join(name));
    fs::create_dir(&folder).unwrap();
    let mut record = pmu("record -e faults -c 1 --overwrite -o out/perf.data");
    let mut record = Controlled::start(&mut record, &dir);
    record.workload("faults 70");
    fs::rename(&folder, &away).unwrap();
    assert!(record.exchange("snapshot\n").starts_with("nak"));
    fs::rename(&away, &folder).unwrap();
    record.send("snapshot");
    assert!(record.finish().stderr.contains("the snapshot has failed"));
    assert_eq!(faults(&series(&folder)[0]).len(), 70);
}

/// A thread that sleeps through several files has in each the time that it covers, and one life in all.
#[test]
fn each_file_has_its_part_of_a_wait() {
    require_root!();
    let dir = scratch();
    let mut record = Controlled::start(&mut pmu("record --off-cpu --switch-output"), &dir);
    let moments = [(); 3].map(|()| {
        std::thread::sleep(Duration::from_millis(300));
        let asked = now();
        record.send("snapshot");
        [asked, now()].map(|moment| moment.as_nanos() as f64)
    });
    record.finish();
    let files = series(&dir);
    let life = |files: &[PathBuf]| {
        let inputs = files.iter().flat_map(|file| [Path::new("-i"), file]);
        let report = pmu("report --json").args(inputs).succeeds().json();
        let threads = report["wall_clock"]["threads"].as_array().unwrap();
        assert_eq!(threads.len(), 1, "{report}");
        threads[0]["life_ns"].as_f64().unwrap()
    };
    for file in [1, 2] {
        let ([earliest, latest], [asked, done]) = (moments[file - 1], moments[file]);
        let life = life(&files[file..=file]);
        assert!((asked - latest..done - earliest).contains(&life), "{life}");
    }
    assert_eq!(life(&files[1..3]), life(&files[1..2]) + life(&files[2..3]));
}

/// A recorder that takes no snapshots goes on as if SIGUSR2 had not come.
#[test]
fn sigusr2_does_no_harm() {
    require_root!();
    let dir = scratch();
    let mut record = Controlled::start(&mut pmu("record -e faults -c 1"), &dir);
    record.running.signal(Signal::USR2);
    record.workload("faults 70");
    record.finish();
    assert_eq!(
        (
            faults(&dir.path().join("perf.data")).len(),
            series(&dir).len()
        ),
        (70, 0)
    );
}

/// What cannot work is refused before the command runs.
#[test]
fn impossible_rotations_are_refused() {
    for (flags, told) in [
        ("--switch-output -o -", "name a file"),
        ("--overwrite --switch-output=1M", "no file grows"),
        ("--switch-max-files 2", "--switch-output"),
        ("--switch-output=5", "a time with"),
    ] {
        let dir = scratch();
        let ran = pmu("record")
            .words(flags)
            .words("-- false")
            .current_dir(&dir)
            .exits(2);
        assert!(ran.stderr.contains(told), "{ran}");
    }
}
