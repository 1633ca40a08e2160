//! `--call-graph dwarf` on a program without frame pointers.

use pmu_tests::{Run, require_root};
use serde_json::Value;

use super::lab::{FAULTS, Lab, samples_in};

const RECORD: &str = "record -e cpu-clock -F 2000 -m 32M --call-graph dwarf";

fn built() -> Lab {
    let lab = Lab::new();
    lab.sh("gcc -O2 -g -fomit-frame-pointer -o sort sort.c");
    lab
}

fn functions(sample: &Value) -> Vec<&str> {
    let stack = sample["stack"].as_array().into_iter().flatten();
    stack
        .map(|frame| frame["symbol"].as_str().unwrap_or("?"))
        .collect()
}

fn assert_unwound(lab: &Lab) {
    let samples = lab.script("").records("sample");
    let whole = samples.iter().filter(|sample| {
        functions(sample)
            .windows(2)
            .any(|pair| pair == ["work", "main"])
    });
    let (whole, all) = (whole.count(), samples.len());
    println!("{whole} of {all} samples reach main");
    assert!(all > 500 && whole * 100 >= all * 99, "{whole} of {all}");

    let called_back = samples
        .iter()
        .find(|sample| sample["symbol"] == "compare")
        .unwrap();
    let stack = called_back["stack"].as_array().unwrap();
    assert!(
        stack
            .iter()
            .any(|frame| frame["dso"].as_str().unwrap().contains("libc.so"))
    );
    let work = stack
        .iter()
        .position(|frame| frame["symbol"] == "work")
        .unwrap();
    assert_eq!(stack[work - 1]["symbol"], "shuffle_and_sort");
    assert_eq!(stack[work - 1]["inlined"], true);
    assert!(
        !lab.script("--no-inline")
            .stdout
            .contains("shuffle_and_sort")
    );
}

/// At least 99% of samples reach `main`, through libc, with inlined functions in their place.
#[test]
fn stacks_reach_main() {
    require_root!();
    let lab = built();
    lab.pmu(RECORD).words("-- ./sort").succeeds();
    assert_unwound(&lab);
}

/// The same holds for a recording that perf made.
#[test]
fn perfs_stacks_reach_main() {
    require_root!();
    let lab = built();
    lab.perf(RECORD)
        .words("--no-bpf-event -N -- ./sort")
        .succeeds();
    assert_unwound(&lab);
}

/// A signal handler's stack goes on through the code that it interrupted.
#[test]
fn stacks_cross_a_signal() {
    require_root!();
    let lab = Lab::new();
    lab.sh("gcc -O2 -fomit-frame-pointer -o signal signal.c");
    lab.pmu(FAULTS)
        .words("--call-graph dwarf,16384 -- ./signal")
        .succeeds();
    let sample = samples_in(&lab.script("--no-inline"), "handle")
        .pop()
        .unwrap();
    assert!(
        functions(&sample)
            .windows(2)
            .any(|pair| pair == ["interrupted", "main"]),
        "{sample}"
    );
}
