//! `report` on fresh recordings, against perf and known answers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use pmu_tests::{Run, is_near, perf, pmu, require_root, scratch, workload_path};
use serde_json::Value;

/// Markup and an escape code, in the 15 bytes that a process's name has.
pub const HOSTILE_NAME: &str = "<script>\x1b[31m&'";
/// How it must look.
pub const HOSTILE_SHOWN: &str = r"<script>\u{1b}[31m&'";

const PYTHON: &str = "import json, re
for i in range(60000): re.sub('[0-9]+', 'n', json.dumps({'key': i, 'list': sorted([i, -i])}))";

/// Makes `./workload` under the hostile name in `dir`.
pub fn hostile_workload(dir: impl AsRef<Path>) -> String {
    symlink(workload_path(), dir.as_ref().join(HOSTILE_NAME)).unwrap();
    format!("./{HOSTILE_NAME}")
}

fn rows(dir: impl AsRef<Path>, words: &str) -> Vec<Value> {
    let report = pmu("report --json")
        .words(words)
        .current_dir(dir)
        .succeeds()
        .json();
    report["events"][0]["rows"].as_array().unwrap().clone()
}

fn row<'a>(rows: &'a [Value], symbol: &str) -> &'a Value {
    let found = rows.iter().find(|row| row["symbol"] == symbol);
    found.unwrap_or_else(|| panic!("no {symbol} in {rows:?}"))
}

/// On Python, perf's ten hottest named functions are ours, with the same samples and shares.
#[test]
fn hottest_functions_match_perf() {
    require_root!();
    let dir = scratch();
    perf("record -N -g -e cpu-clock -F 5000 -- python3 -c")
        .arg(PYTHON)
        .current_dir(&dir)
        .succeeds();
    let theirs = perf("report --stdio -q -n -g none --no-children -t ; --sort dso,sym")
        .current_dir(&dir)
        .succeeds();
    let theirs = theirs
        .stdout
        .lines()
        .map(|line| line.split(';').map(str::trim).collect::<Vec<_>>());
    // perf gives each address that has no symbol a row of its own, and now and then a function two.
    let mut sums = BTreeMap::<_, (u64, f64, f64)>::new();
    for cells in theirs.filter(|cells| cells.len() == 4 && !cells[3].contains("] 0x")) {
        let (samples, share, rounding) = sums.entry((cells[2], cells[3])).or_default();
        *samples += cells[1].parse::<u64>().unwrap();
        *share += cells[0].trim_end_matches('%').parse::<f64>().unwrap();
        *rounding += 0.006;
    }
    let mut theirs = Vec::from_iter(sums);
    theirs.sort_by_key(|&(_, (samples, ..))| Reverse(samples));
    let mut ours = rows(&dir, "");
    // A stripped Python has functions that only pmu tells apart, as `[python3+0x1230]`.
    ours.retain(|row| (row["symbol"].as_str()).is_some_and(|name| !name.starts_with('[')));
    for (place, &((_, name), (samples, share, rounding))) in theirs[..10].iter().enumerate() {
        let own = &row(&ours, &name["[.] ".len()..])["self"];
        assert_eq!(own["samples"], samples, "{name}");
        assert!(
            (own["percent"].as_f64().unwrap() - share).abs() < rounding,
            "{name}: {own}"
        );
        assert_eq!(ours[place]["self"]["samples"], samples, "{name}");
    }
}

/// Two functions show the ratios that they were built with, whichever tool recorded them.
#[test]
fn known_ratios_are_shown() {
    require_root!();
    let group = "-c 40 -e {page-faults,syscalls:sys_enter_getppid}:S";
    for mut recorder in [perf("record -N"), pmu("record")] {
        let dir = scratch();
        recorder
            .words(group)
            .workload("ratios 8000")
            .current_dir(&dir)
            .succeeds();
        let rows = rows(&dir, "");
        let text = pmu("report").current_dir(&dir).succeeds();
        for (function, calls) in [("two_calls_a_fault", 2.0), ("nine_calls_a_fault", 9.0)] {
            let own = &row(&rows, function)["self"];
            let ratio = own["ratios"]["syscalls:sys_enter_getppid/page-faults"]
                .as_f64()
                .unwrap();
            // The first sample in a function also covers the end of what ran before it.
            assert!(is_near(ratio, calls, 0.02), "{function}: {own}");
            assert!(
                text.stdout.contains(&format!(" {ratio:.2}  {function}")),
                "{text}"
            );
        }
    }
}

/// Exact counts come out by function, caller, address, library, thread, process and CPU.
#[test]
fn each_key_groups_exact_counts() {
    require_root!();
    let dir = scratch();
    let mut record = perf("record -N -g -m 2048 --sample-cpu -e page-faults -c 1");
    record
        .workload("faults 1000 --processes 2 --threads 2 --step 100 --cpu 0")
        .current_dir(&dir)
        .succeeds();
    let samples = |keys: &str| {
        let mut rows = rows(&dir, &format!("--filter TOUCH_PAGES --sort {keys}"));
        rows.retain(|row| row["self"]["samples"] != 0);
        rows.iter()
            .map(|row| row["self"]["samples"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(samples("sym,tid"), [1300, 1200, 1100, 1000]);
    assert_eq!(samples("PID,Symbol"), [2500, 2100]);
    assert_eq!(samples("cpu,address"), [4600]);

    let by_symbol = rows(&dir, "");
    let caller = row(&by_symbol, "fault_in");
    assert_eq!(row(&by_symbol, "touch_pages")["callers"][0]["period"], 4600);
    assert_eq!(caller["callees"][0]["symbol"], "touch_pages");
    assert!(
        caller["total"]["samples"].as_u64() >= Some(4600)
            && caller["self"]["samples"].as_u64() < Some(50)
    );
    let by_library = rows(&dir, "--sort dso --limit 1");
    assert!(
        by_library.len() == 1
            && by_library[0]["dso"]
                .as_str()
                .unwrap()
                .ends_with("/workload")
    );
    let text = pmu("report --calls 1").current_dir(&dir).succeeds();
    assert!(text.stdout.contains("<- fault_in"), "{text}");
    assert!(
        pmu("report --mem")
            .current_dir(&dir)
            .exits(2)
            .stderr
            .contains("record with -d")
    );
}

/// Page faults land on the source lines that take them.
#[test]
fn samples_fall_on_their_source_lines() {
    require_root!();
    let dir = scratch();
    let source = "#include <sys/prctl.h>
        _Alignas(4096) volatile char a[3000][4096], b[1000][4096];
        int main(void) { prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
            for (int i = 0; i < 3000; i++) a[i][0] = 1;
            for (int i = 0; i < 1000; i++) b[i][0] = 1;
        }";
    fs::write(dir.path().join("lines.c"), source).unwrap();
    pmu_tests::tool("cc", "-g -O1 lines.c")
        .current_dir(&dir)
        .succeeds();
    perf("record -N -e page-faults -c 1 -- ./a.out")
        .current_dir(&dir)
        .succeeds();
    let rows = rows(&dir, "--sort srcline --limit 2");
    let lines: Vec<_> = rows
        .iter()
        .map(|row| format!("{} {}", row["line"], row["self"]["samples"]))
        .collect();
    assert_eq!(lines, ["4 3000", "5 1000"]);
    assert!(
        pmu("report -s line")
            .current_dir(&dir)
            .succeeds()
            .stdout
            .contains("lines.c:4")
    );
}

/// A name that holds markup and an escape code is shown in text, and kept whole in JSON.
#[test]
fn hostile_names_stay_text() {
    require_root!();
    let dir = scratch();
    perf("record -N -g -e page-faults -c 1 --")
        .arg(hostile_workload(&dir))
        .words("faults 500")
        .current_dir(&dir)
        .succeeds();
    let text = pmu("report --sort comm,thread,process,symbol")
        .current_dir(&dir)
        .succeeds();
    assert!(
        text.stdout.contains(HOSTILE_SHOWN) && !text.stdout.contains('\x1b'),
        "{text}"
    );
    assert_eq!(rows(&dir, "--sort comm")[0]["comm"], HOSTILE_NAME);
}
