//! The flags that choose a part of a recording, as perf spells them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::target::cpus;
use crate::analysis::slice::{Slice, TimeSlice};
use crate::machine::CpuSet;

#[derive(clap::Args)]
#[command(next_help_heading = "Slice")]
pub struct SliceArgs {
    /// Only these times: START,STOP in seconds, +START,+STOP from the first sample, 10%/2 or 20%-50%
    #[arg(long, value_name = "RANGES")]
    time: Option<TimeSlice>,
    /// Count the seconds of --time, and those in script's text, from the first sample
    #[arg(long)]
    pub reltime: bool,
    /// Only these CPUs, as in 0-3,8
    #[arg(short = 'C', long, value_name = "CPUS", value_parser = cpus)]
    cpu: Option<CpuSet>,
    /// Only these processes
    #[arg(long, value_name = "PIDS", value_delimiter = ',', value_parser = id)]
    pid: Vec<u32>,
    /// Only these threads
    #[arg(long, value_name = "TIDS", value_delimiter = ',', value_parser = id)]
    tid: Vec<u32>,
    /// Only threads of these names
    #[arg(short, long, alias = "comm", value_name = "NAMES", value_parser = names)]
    comms: Vec<BTreeSet<String>>,
    /// Only samples in these libraries, by path or file name
    #[arg(short, long, alias = "dso", value_name = "NAMES", value_parser = names)]
    dsos: Vec<BTreeSet<String>>,
    /// Only samples in these functions
    #[arg(short = 'S', long, alias = "symbol", value_name = "NAMES", value_parser = names)]
    symbols: Vec<BTreeSet<String>>,
}

impl SliceArgs {
    pub fn slice(&self) -> Slice {
        let all = |lists: &[BTreeSet<String>]| lists.iter().flatten().cloned().collect();
        let mut time = self.time.clone();
        if self.reltime {
            time.iter_mut().for_each(TimeSlice::make_relative);
        }
        Slice {
            time,
            cpus: self.cpu.clone(),
            pids: self.pid.iter().copied().collect(),
            tids: self.tid.iter().copied().collect(),
            comms: all(&self.comms),
            dsos: all(&self.dsos),
            symbols: all(&self.symbols),
        }
    }
}

fn id(text: &str) -> Result<u32, &'static str> {
    text.trim().parse().or(Err("give numbers, as in 12,34"))
}

/// Names with commas between them. As in perf, `file://PATH` stands for those in a file, one a line.
fn names(text: &str) -> Result<BTreeSet<String>> {
    const MOST_BYTES: u64 = 16 << 20;
    let mut names = BTreeSet::new();
    // A comma in a template's or a function's arguments is part of the name.
    let mut depth = 0_usize;
    let ends_name = |c| {
        match c {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == ',' && depth == 0
    };
    for name in text.split(ends_name).map(str::trim) {
        let Some(path) = name.strip_prefix("file://") else {
            names.insert(name.to_owned());
            continue;
        };
        let file = std::fs::File::open(path).with_context(|| format!("cannot open {path}"))?;
        let listed = std::io::read_to_string(std::io::Read::take(file, MOST_BYTES))?;
        ensure!(
            (listed.len() as u64) < MOST_BYTES,
            "{path} is past the limit of 16 MiB"
        );
        names.extend(listed.lines().map(|line| line.trim().to_owned()));
    }
    names.remove("");
    ensure!(!names.is_empty(), "the list is empty");
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Spaces around names do not count, nor do commas in brackets.
    #[test]
    fn names_are_split_outside_brackets() {
        let split = Vec::from_iter(names(" a , m<K, V>::get(int, int),z,").unwrap());
        assert_eq!(split, ["a", "m<K, V>::get(int, int)", "z"]);
    }
}
