//! Runs a command, and lists the instructions that took the most page faults.

use std::collections::HashMap;

use pmu_user::{Capture, Error, Record, Sampling, Summary, Target};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let command = Target::command(std::env::args_os().skip(1));
    let mut capture = Capture::start(Sampling::of(command).events("page-faults").period(1))?;

    let (mut faults, mut summary) = (HashMap::new(), Summary::default());
    while let Some(record) = capture.next().await? {
        summary.add(record);
        if let Record::Sample(sample) = record
            && let Some(ip) = sample.ip
        {
            *faults.entry(ip).or_insert(0_u64) += 1;
        }
    }
    capture
        .take_notices()
        .iter()
        .for_each(|notice| eprintln!("{notice}"));
    capture.finish()?;

    let mut faults = Vec::from_iter(faults);
    faults.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    for (ip, count) in faults.iter().take(5) {
        println!("{count:8} at {ip}");
    }
    println!("{} samples, {} lost", summary.samples, summary.lost);
    Ok(())
}
