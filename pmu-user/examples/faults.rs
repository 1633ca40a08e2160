//! Runs a command, and lists the functions that took the most page faults.

use std::collections::HashMap;

use pmu_user::{Capture, Error, Record, Sampling, Summary, Symbolizer, Target};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let command = Target::command(std::env::args_os().skip(1));
    let mut capture = Capture::start(Sampling::of(command).events("page-faults").period(1))?;
    let mut symbolizer = Symbolizer::new(capture.header());

    let (mut faults, mut summary) = (HashMap::new(), Summary::default());
    while let Some(record) = capture.next().await? {
        summary.add(record);
        symbolizer.observe(record);
        if let Record::Sample(sample) = record {
            let function = symbolizer.frames(sample).next().and_then(|at| at.symbol);
            let function = function.unwrap_or("[unknown]").to_owned();
            *faults.entry(function).or_insert(0_u64) += 1;
        }
    }
    for notice in [capture.take_notices(), symbolizer.take_notices()].concat() {
        eprintln!("{}", notice.escape_debug());
    }
    capture.finish()?;

    let mut faults = Vec::from_iter(faults);
    faults.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    for (function, count) in faults.iter().take(5) {
        println!("{count:8} in {}", function.escape_debug());
    }
    println!("{} samples, {} lost", summary.samples, summary.lost);
    Ok(())
}
