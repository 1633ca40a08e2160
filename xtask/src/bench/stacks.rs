//! What whole stacks cost, beside the copies that perf and samply take for them.

use std::fs;

use anyhow::{Context as _, Result};

use super::measure::{Bench, Cost, Runs, compare, show};
use crate::shell::find_program;

/// Its stacks have about 30 frames.
const WORK: &str = "deep 3000 10";
const PMU: &str = "pmu record -v -g -F 4000 -o pmu.data --";
const PERF: &str = "perf record --call-graph dwarf,65528 -F 4000 -m 32M -o perf.data --";
const PLAIN: &str = "pmu record -F 4000 -o plain.data --";
const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";
const SAMPLY: &str = "samply record --save-only --rate 4000 -o samply.json.gz --";

pub fn stacks(bench: &Bench) -> Result<()> {
    let line = |recorder| format!("{recorder} {WORK}");
    let lines = [WORK.to_owned(), line(PLAIN), line(PMU), line(PERF)];
    let [alone, plain, pmu, perf] = bench.repeated(2, lines)?;
    let slowed = |runs: &Runs, alone: &Runs| {
        100.0 * runs.median_above(alone, Cost::printed) / alone.median(Cost::printed)
    };
    let recording = |runs: &Runs, alone: &Runs| runs.median_above(alone, |cost| cost.cpu_ms);
    compare(
        "whole stacks: % that the workload slows",
        [&pmu, &perf].map(|runs| slowed(runs, &alone)),
    );
    show("the same without stacks", slowed(&plain, &alone));
    show("whole stacks: % finished in BPF", pmu.median(share_in_bpf));

    let (mut kib, mut cpu_ms) = ([0.0; 2], [0.0; 2]);
    let tools = [(&pmu, PMU, "pmu", ""), (&perf, PERF, "perf", "--stdio")];
    for (at, (runs, recorder, tool, flags)) in tools.into_iter().enumerate() {
        bench.run(&line(recorder))?;
        let file = fs::metadata(bench.folder().join(format!("{tool}.data")));
        kib[at] = file.context("no recording")?.len() as f64 / 1024.0;
        let report = bench.run(&format!("{tool} report {flags} -i {tool}.data >-"))?;
        cpu_ms[at] = recording(runs, &alone) + report.cpu_ms;
    }
    compare("whole stacks: KiB written", kib);
    compare("whole stacks: CPU ms to record and report", cpu_ms);

    let starts = ["pmu", "perf"].map(|tool| format!("{tool} record -g -o perf.data -- true"));
    let starts = bench.in_turn(starts)?;
    compare(
        "record -g -- true: ms",
        starts.map(|runs| runs.median(|cost| cost.wall_ms)),
    );

    let paranoid: i32 = fs::read_to_string(PARANOID)?.trim().parse()?;
    if find_program("samply").is_none() || paranoid > 1 {
        println!(
            "samply is left out: it takes `cargo install samply`, and {PARANOID} at 1 or less"
        );
        return Ok(());
    }
    let [alone, samply] = bench.repeated(2, [WORK.to_owned(), line(SAMPLY)])?;
    show("samply: % that the workload slows", slowed(&samply, &alone));
    show(
        "samply: CPU ms to record, without names",
        recording(&samply, &alone),
    );
    Ok(())
}

/// From the line that `-v` adds, which has the two counts.
fn share_in_bpf(cost: &Cost) -> f64 {
    let line = cost
        .stderr
        .lines()
        .find(|line| line.contains("finished in BPF"));
    let line = line.unwrap_or_default().replace(',', "");
    let mut counts = line.split(' ').filter_map(|word| word.parse::<f64>().ok());
    let counts = counts.next().zip(counts.next());
    counts.map_or(f64::NAN, |(bpf, recorder)| 100.0 * bpf / (bpf + recorder))
}
