//! Names for real programs, which are built here with GCC and have exited when they are read.

mod archive;
mod cache;
mod containers;
mod debuginfod;
mod exports;
mod files;
mod jit;
mod lab;
mod losses;
mod sources;
mod true_stacks;
mod unwinding;
mod whole_stacks;

use std::collections::BTreeMap;
use std::fs;

use pmu_tests::{Run, require_root};

use lab::{FAULTS, Lab, assert_faults_in, samples_in};

/// A shared library's C++ function, the PLT stub that leads to it and the vdso all have names.
#[test]
fn libraries_are_named() {
    require_root!();
    let lab = Lab::new();
    lab.sh("g++ -O2 -shared -fPIC -o libdb.so library.cpp; gcc -O2 -o client client.c -L. -ldb -Wl,-rpath,$PWD");
    lab.pmu("record -e page-faults/period=1/u,cpu-clock/period=100000/u -- ./client")
        .succeeds();
    let script = lab.script("");
    let mut scans = samples_in(&script, "db::Table<char>::scan");
    scans.retain(|sample| sample["period"] == 1);
    assert!(scans.len() >= lab::PAGES);
    assert_eq!(scans[0]["dso"], lab.path("libdb.so").to_str().unwrap());
    assert!(!samples_in(&script, "nothing@plt").is_empty());
    if cfg!(target_arch = "x86_64") {
        assert_eq!(samples_in(&script, "__vdso_time")[0]["dso"], "[vdso]");
    }
    assert_eq!(script.stderr, "");
}

/// What perf can name in a compiler run has the same name here.
#[test]
fn names_agree_with_perf() {
    require_root!();
    let lab = Lab::new();
    lab.perf("record --no-bpf-event -N -e cpu-clock -F 10000 -- g++ -O2 -c library.cpp sort.c")
        .succeeds();
    let theirs = lab.perf("script -F ip,sym").succeeds();
    let ours = lab.script("").records("sample");
    assert_eq!(ours.len(), theirs.stdout.lines().count());
    let mut differences = BTreeMap::<_, usize>::new();
    for (ours, theirs) in ours.iter().zip(theirs.stdout.lines()) {
        let (_, theirs) = theirs.trim().split_once(' ').unwrap();
        let ours = ours["symbol"].as_str().unwrap_or("[unknown]");
        // perf takes stubs to be in the order of their relocations, and keeps symbol versions.
        if theirs != "[unknown]"
            && !ours.ends_with("@plt")
            && theirs.split('@').next() != Some(ours)
        {
            *differences.entry((ours, theirs)).or_default() += 1;
        }
    }
    // The two may differ in which of a function's aliases they show.
    assert!(
        differences.values().sum::<usize>() * 50 < ours.len(),
        "{differences:#?}"
    );
}

/// Code that a JIT compiler made is named by its perf map.
#[test]
fn a_perf_map_names_jit_code() {
    require_root!();
    let lab = Lab::new();
    lab.sh("gcc -O2 -o jit jit.c");
    lab.pmu(FAULTS).words("-- ./jit").succeeds();
    let script = lab.script("");
    fs::remove_file(format!(
        "/tmp/perf-{}.map",
        script.records("sample")[0]["pid"]
    ))
    .unwrap();
    assert_faults_in(&script, "JS:*hot loop");
}

/// A data address is named by its variable, even in the part of a file that is only zeros.
#[test]
fn variables_are_named() {
    require_root!();
    let lab = Lab::new();
    lab.build_app("fill", "");
    lab.pmu(FAULTS).words("-d -- ./app").succeeds();
    let samples = samples_in(&lab.script(""), "fill");
    let in_table = samples
        .iter()
        .filter(|sample| sample["data"]["symbol"] == "table");
    let offsets: Vec<_> = in_table
        .map(|sample| sample["data"]["offset"].as_u64().unwrap())
        .collect();
    assert_eq!(
        offsets,
        (0..lab::PAGES as u64)
            .map(|page| page << 16)
            .collect::<Vec<_>>()
    );
}
