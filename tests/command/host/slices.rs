//! Slices and merges of fresh recordings, against perf and known counts.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::process::Stdio;

use pmu_tests::{Run, json_lines, perf, pmu, require_root, scratch, tool};

/// Samples by thread id.
type Threads = BTreeMap<u64, u64>;

fn ours(dir: &Path, flags: &str) -> Threads {
    let mut report = pmu("report --json --sort tid");
    let report = report.words(flags).current_dir(dir).succeeds().json();
    let mut threads = Threads::new();
    for row in report["events"][0]["rows"].as_array().into_iter().flatten() {
        let [tid, samples] = [&row["tid"], &row["self"]["samples"]].map(|n| n.as_u64().unwrap());
        *threads.entry(tid).or_default() += samples;
    }
    threads
}

/// perf applies `--dsos` and `--symbols` to a row's first sample, so rows must tell those apart.
fn perfs(dir: &Path, flags: &str) -> Threads {
    let mut report = perf("report --stdio -q -t ; -F sample,pid,comm,dso,sym");
    let report = report.words(flags).current_dir(dir).succeeds().stdout;
    let mut threads = Threads::new();
    for line in report.lines().filter(|line| line.contains(';')) {
        let cells = Vec::from_iter(line.split([';', ':']).map(str::trim));
        *threads.entry(cells[1].parse().unwrap()).or_default() += cells[0].parse::<u64>().unwrap();
    }
    threads
}

/// Each flag chooses the samples that it chooses in perf, thread by thread.
#[test]
fn slices_equal_perfs() {
    require_root!();
    let scratch = scratch();
    let dir = scratch.path();
    perf("record -N --no-bpf-event -m 2048 --sample-cpu -e page-faults -c 1")
        .workload("faults 500 --processes 2 --threads 2 --step 100 --report workers")
        .current_dir(dir)
        .succeeds();
    let workers = json_lines(&std::fs::read_to_string(dir.join("workers")).unwrap());
    let script = pmu("script --json").current_dir(dir).succeeds();
    let samples = script.records("sample");
    let [a, b] = [300, 2000].map(|index| {
        let time = samples[index]["time"].as_u64().unwrap();
        format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000)
    });
    for flags in [
        format!("--time {a},{b}"),
        format!("--time ,{a}"),
        "--time 25%/1,25%/4".into(),
        "--time 30%-100%".into(),
        format!("--cpu {}", samples[0]["cpu"]),
        format!("--pid {}", workers[0]["pid"]),
        format!("--tid {},{}", workers[0]["tid"], workers[3]["tid"]),
        "--comms workload,other".into(),
        "--dsos workload,other".into(),
        format!("-S touch_pages,other --time {a},"),
    ] {
        let threads = ours(dir, &flags);
        assert!(!threads.is_empty(), "{flags}");
        assert_eq!(threads, perfs(dir, &flags), "{flags}");
    }
    assert_eq!(
        ours(dir, &format!("--time {a},{b}")).values().sum::<u64>(),
        1701
    );

    let relative = "script --ns --reltime --time 0.0005,1000";
    let theirs = perf(relative)
        .words("-F time --ns")
        .current_dir(dir)
        .succeeds();
    let lines = pmu(relative).current_dir(dir).succeeds().stdout;
    let times = lines.lines().filter(|line| !line.starts_with('#'));
    let times = Vec::from_iter(times.map(|line| line.split_whitespace().nth(3).unwrap()));
    assert_eq!(times, Vec::from_iter(theirs.stdout.split_whitespace()));
}

/// Each export holds the known count of a slice of two recordings, one of which comes by a pipe.
#[test]
fn exports_merge_and_slice() {
    require_root!();
    let dir = scratch();
    for (name, faults) in [("a", 300), ("b", 500)] {
        pmu("record -g -e page-faults -c 1 -m 32M -o")
            .arg(name)
            .workload(&format!("faults {faults}"))
            .current_dir(&dir)
            .succeeds();
    }
    let run = |words: &str| {
        let mut cat = tool("cat", "b");
        let mut cat = cat
            .current_dir(&dir)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let ran = pmu(words)
            .words("-i a -i - --symbols touch_pages --time 0%-100%")
            .stdin(cat.stdout.take().unwrap())
            .current_dir(&dir)
            .succeeds();
        assert!(cat.wait().unwrap().success());
        ran
    };
    let report = run("report --json").json();
    let row = &report["events"][0]["rows"][0];
    assert!(
        row["symbol"] == "touch_pages" && row["self"]["samples"] == 800,
        "{row}"
    );
    assert_eq!(report["slice"], "--time 0%-100% --symbols touch_pages");
    assert!(
        run("export -f folded")
            .stdout
            .ends_with(";touch_pages 800\n")
    );

    let firefox = run("export -f firefox").json();
    let threads = firefox["threads"].as_array().unwrap().iter();
    let lengths = threads.map(|thread| thread["samples"]["length"].as_u64().unwrap());
    assert_eq!(
        Vec::from_iter(lengths.filter(|&length| length > 0)),
        [300, 500]
    );
    for format in ["pprof", "parquet"] {
        let ran = run(&format!("export -o out -f {format}"));
        assert!(ran.stderr.contains("exported 800 samples"), "{ran}");
        assert!(
            File::open(dir.path().join("out"))
                .unwrap()
                .metadata()
                .unwrap()
                .len()
                > 0
        );
    }
}

/// Two processes of one program have their own arguments, and not those of the shell that they were.
#[test]
fn processes_are_told_apart_by_their_command_lines() {
    require_root!();
    let dir = scratch();
    let script = r#"for ms in 700 701; do sh -c "sleep 0.1; exec $0 spin $ms" & done; wait"#;
    let lines = |flags: &str| {
        let mut record = pmu("record -e cpu-clock -F 500");
        record
            .words(flags)
            .args(["--", "sh", "-c", script])
            .arg(pmu_tests::workload_path());
        record.current_dir(&dir).succeeds();
        let report = pmu("report --json --sort pid")
            .current_dir(&dir)
            .succeeds()
            .json();
        let rows = report["events"][0]["rows"].as_array().unwrap().iter();
        let workloads = rows.filter(|row| row["process"] == "workload");
        let mut lines =
            Vec::from_iter(workloads.map(|row| row["command_line"].as_str().map(String::from)));
        lines.sort();
        lines
    };
    let line = |ms| {
        Some(format!(
            "{} spin {ms}",
            pmu_tests::workload_path().display()
        ))
    };
    assert_eq!(lines(""), [line(700), line(701)]);
    let mut one = pmu("report --sort pid --filter");
    let one = one.arg("SPIN 701").current_dir(&dir).succeeds().stdout;
    assert!(
        one.contains("spin 701") && !one.contains("spin 700"),
        "{one}"
    );
    assert_eq!(lines("--no-command-lines"), [None, None]);
}
