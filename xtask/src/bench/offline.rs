//! Reading a large recording.

use anyhow::Result;

use super::live::STORM;
use super::measure::{Bench, compare};

pub fn reading(bench: &Bench) -> Result<()> {
    bench.run(&format!(
        "perf record -g -e page-faults -c 1 -m 8M -o million.data -- {STORM}"
    ))?;
    for (what, perf_flags) in [("report", "--stdio"), ("script", "")] {
        let runs = bench.in_turn([
            format!("pmu {what} -i million.data >-"),
            format!("perf {what} {perf_flags} -i million.data >-"),
        ])?;
        compare(
            &format!("{what} on a million samples with stacks: ms"),
            runs.each_ref().map(|runs| runs.median(|cost| cost.wall_ms)),
        );
        compare(
            &format!("{what} on a million samples with stacks: MiB"),
            runs.map(|runs| runs.median(|cost| cost.peak_mib)),
        );
    }
    Ok(())
}
