//! What recording costs the workload and the recorder.

use std::io::{BufRead as _, BufReader};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rustix::time::{ClockId, clock_gettime};

use super::measure::{Bench, Cost, Runs, compare, quantile, show};

pub const STORM: &str = "workload storm 1000000";
const COUNTERS: &str = "minor-faults,major-faults,context-switches,cpu-migrations";

pub fn samples(bench: &Bench) -> Result<()> {
    let record = |tool, flags: &str| format!("{tool} record -o {tool}.data {flags} -c 1 --");
    let grouped = format!("-e {{page-faults,{COUNTERS}}}:S");
    for (what, flags) in [
        ("a sample", "-e page-faults"),
        ("a sample with four counters", &grouped),
        ("a sample with -g", "-e page-faults -g"),
    ] {
        let [pmu, perf] = ["pmu", "perf"].map(|tool| record(tool, flags) + " workload twin");
        let [runs] = bench.repeated(3, [format!("workload beside 50000 {pmu} + {perf}")])?;
        let added = [0, 1].map(|line| runs.median(|cost| cost.printed_on(line)));
        compare(&format!("{what}: ns added to the workload"), added);
    }
    let [pmu, perf] =
        ["pmu", "perf"].map(|tool| format!("{} {STORM}", record(tool, "-e page-faults -g")));
    let [alone, pmu, perf] = bench.in_turn([STORM.to_owned(), pmu, perf])?;
    let both = [&pmu, &perf];
    // Milliseconds for a million samples are nanoseconds for one.
    compare(
        "a sample with -g: ns of workload and recorder",
        both.map(|runs| runs.median_above(&alone, |cost| cost.cpu_ms)),
    );
    compare(
        "a sample with -g: thousands a second",
        both.map(|runs| 1e12 / runs.median(Cost::printed)),
    );
    let lossy = pmu.0.iter().filter(|cost| !cost.stderr.contains(" 0 lost"));
    show("a sample with -g: runs that lost any", lossy.count() as f64);
    Ok(())
}

pub fn switches(bench: &Bench) -> Result<()> {
    const SWITCHES: f64 = 40_000.0;
    let work = format!("workload switches {SWITCHES}");
    let record = format!("pmu record -e page-faults -c 1 --read {COUNTERS}");
    // A command that is run beside `-p` is not watched.
    let mut idle = bench.command("sleep", "3600")?.spawn()?;
    let runs = bench.repeated(
        4,
        [
            work.clone(),
            format!("{record} -- {work}"),
            format!("{record} -p {} -- {work}", idle.id()),
        ],
    );
    idle.kill().and_then(|()| idle.wait())?;
    let [alone, watched, unwatched] = runs?;
    let added = |runs: Runs| runs.median_above(&alone, Cost::printed) / SWITCHES;
    show(
        "a context switch: ns without pmu",
        alone.median(Cost::printed) / SWITCHES,
    );
    show(
        "a context switch: ns added by four counters, watched",
        added(watched),
    );
    show(
        "a context switch: ns added by four counters, unwatched",
        added(unwatched),
    );
    Ok(())
}

pub fn start(bench: &Bench) -> Result<()> {
    // Without -o, perf takes a pipe on stdout for the place of its recording.
    for subcommand in ["record -o perf.data", "stat"] {
        let runs =
            bench.in_turn(["pmu", "perf"].map(|tool| format!("{tool} {subcommand} -- true")))?;
        compare(
            &format!("{subcommand} -- true: ms"),
            runs.map(|runs| runs.median(|cost| cost.wall_ms)),
        );
    }
    Ok(())
}

pub fn growth(bench: &Bench) -> Result<()> {
    let events = |count| ["page-faults"].repeat(count).join(",");
    for (what, flags) in [
        (
            "500,000 samples",
            "-g -e page-faults -- workload storm 500000".to_owned(),
        ),
        (
            "5,000,000 samples",
            "-g -e page-faults -- workload storm 5000000".to_owned(),
        ),
        (
            "300 threads",
            "-e page-faults --read cs -- workload faults 100 --threads 300 --rounds 1".to_owned(),
        ),
        (
            "3,000 threads",
            "-e page-faults --read cs -- workload faults 100 --threads 3000 --rounds 1".to_owned(),
        ),
        (
            "3 events",
            format!("-e {} -- workload storm 100000", events(3)),
        ),
        (
            "30 events",
            format!("-e {} -- workload storm 100000", events(30)),
        ),
    ] {
        let start = std::time::Instant::now();
        let mut recorder = bench
            .command("pmu", &format!("record -q -c 1 -o /dev/null {flags}"))?
            .stdout(Stdio::null())
            .spawn()?;
        let mut peak = 0.0_f64;
        while recorder.try_wait()?.is_none() {
            peak = peak.max(mib_apart_from_rings(recorder.id()));
            std::thread::sleep(Duration::from_millis(20));
        }
        show(&format!("{what}: ms"), start.elapsed().as_secs_f64() * 1e3);
        show(&format!("{what}: recorder's MiB apart from rings"), peak);
    }
    Ok(())
}

/// The resident size of every mapping that is not a ring or a BPF map.
fn mib_apart_from_rings(pid: u32) -> f64 {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/smaps")).unwrap_or_default();
    let others = maps
        .split("VmFlags:")
        .filter(|mapping| !mapping.contains("anon_inode:"));
    let kib = |mapping: &str| {
        mapping
            .split("\nRss:")
            .nth(1)?
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    };
    others.filter_map(kib).sum::<f64>() / 1024.0
}

pub fn latency(bench: &Bench) -> Result<()> {
    for hertz in [200, 4000] {
        let mut stream = bench
            .command(
                "pmu",
                &format!("stream --json -g -e cpu-clock -F {hertz} -- workload spin 10000"),
            )?
            .stdout(Stdio::piped())
            .spawn()?;
        let mut waits = Vec::new();
        for line in BufReader::new(stream.stdout.take().context("no pipe")?).lines() {
            let now = clock_gettime(ClockId::Monotonic);
            let record: serde_json::Value = serde_json::from_str(&line?)?;
            waits.extend(
                record["time"]
                    .as_f64()
                    .map(|time| now.tv_sec as f64 * 1e3 + (now.tv_nsec as f64 - time) / 1e6),
            );
        }
        stream.wait()?;
        show(
            &format!("stream at {hertz} Hz: median ms to the pipe's far end"),
            quantile(waits.clone(), 0.5),
        );
        show(
            &format!("stream at {hertz} Hz: 99th percentile"),
            quantile(waits, 0.99),
        );
    }
    Ok(())
}
