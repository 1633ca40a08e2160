//! The stacks of a recording, as `pmu export --format folded` gives them.

use std::path::PathBuf;
use std::process::Command;

use crate::guest::in_guest;
use crate::{Ran, Run, pmu, scratch, workload_path};

/// Each distinct stack, from the thread's name inwards, with its number of samples.
pub struct Stacks(Vec<(String, u64)>);

impl Stacks {
    /// Runs `pmu`, which has no arguments yet, in the folder of `perf.data`.
    #[track_caller]
    pub fn of(pmu: &mut Command) -> Self {
        let folded = pmu.words("export --format folded --no-inline").succeeds();
        let lines = folded.stdout.lines().map(|line| {
            let (stack, count) = line.rsplit_once(' ').expect("a stack and a count");
            (format!("{stack};"), count.parse().expect("a count"))
        });
        Self(lines.collect())
    }

    /// How many samples have a stack that `wanted` takes. Each frame ends in `;`.
    pub fn count(&self, wanted: impl Fn(&str) -> bool) -> u64 {
        let stacks = self.0.iter().filter(|(stack, _)| wanted(stack));
        stacks.map(|(_, count)| count).sum()
    }

    /// There are `least` samples, and `wanted` takes 99% of them.
    #[track_caller]
    pub fn assert_nearly_all(&self, least: u64, wanted: impl Fn(&str) -> bool) {
        let (good, all) = (self.count(&wanted), self.count(|_| true));
        println!("{good} of {all} stacks are as wanted");
        let mut others: Vec<_> = self.0.iter().filter(|(stack, _)| !wanted(stack)).collect();
        others.sort_by_key(|(_, count)| std::cmp::Reverse(count));
        others.truncate(5);
        assert!(
            all >= least && good * 100 >= all * 99,
            "{good} of {all}: {others:#?}"
        );
    }
}

/// Whether a folded stack is not marked as truncated.
pub fn is_whole(stack: &str) -> bool {
    !stack.contains(";[truncated];")
}

/// How many stacks `pmu record --verbose` says that BPF finished.
#[track_caller]
pub fn finished_in_bpf(record: &Ran) -> u64 {
    let words = record
        .stderr
        .split_once(" user stacks were finished in BPF");
    let count = words.and_then(|(before, _)| before.rsplit(' ').next());
    let count = count.unwrap_or_else(|| panic!("{record}"));
    count.replace(',', "").parse().expect("a count")
}

/// The program `deep`.
pub fn deep_path() -> PathBuf {
    workload_path().with_file_name("deep")
}

/// Records `deep`, with its signals, with `flags`. Nearly every stack is whole, those in the sort
/// have all of `frames`, and so have those in the signal handler.
#[track_caller]
pub fn assert_deep_stacks(flags: &str, milliseconds: u32, frames: usize) -> (Ran, Stacks) {
    let dir = scratch();
    let mut record = pmu("record -g --verbose");
    // An emulated recorder takes seconds to load the tables, and the second run must find them.
    let pause = if in_guest() { 3 } else { 0 };
    let script =
        format!(r#""$0" 200 {frames} signal; sleep {pause}; "$0" {milliseconds} {frames} signal"#);
    let record = record.words(flags).words("-- sh -ec").arg(script);
    let ran = record.arg(deep_path()).current_dir(&dir).succeeds();
    let stacks = Stacks::of(pmu("").current_dir(&dir));
    stacks.assert_nearly_all(50, is_whole);
    let descent = format!(";under_large_frame;{}", "descend;".repeat(frames));
    let is_deep =
        |stack: &str| stack.contains("::compare;") || stack.contains(";fault_in_handler;");
    let is_right = |stack: &str| {
        let in_order = stack.split_once(&descent).is_some_and(|(outer, inner)| {
            outer.contains(";_start;") && !inner.starts_with("descend;")
        });
        in_order && stack.contains(";fault_in_handler;") <= stack.contains(";raise_signal;")
    };
    assert!(stacks.count(is_deep) > 0);
    assert_eq!(
        stacks.count(|stack| is_deep(stack) && is_whole(stack) && !is_right(stack)),
        0
    );
    (ran, stacks)
}
