//! `--read` by function, on a program whose two functions take turns and of which one never faults.

use std::fs;

use pmu_tests::{Ran, Run, is_near, pmu, require_root, scratch, tool};
use serde_json::Value;
use tempfile::TempDir;

/// A folder with `turns.c` built in it.
pub struct Turns(TempDir);

impl Turns {
    pub fn build() -> Self {
        let dir = scratch();
        fs::write(dir.path().join("turns.c"), include_str!("turns.c")).unwrap();
        let mut build = tool("cc", "-O1 -g -o turns turns.c");
        build.current_dir(&dir).succeeds();
        Self(dir)
    }

    pub fn run(&self, mut command: std::process::Command) -> Ran {
        command.current_dir(&self.0).succeeds()
    }

    /// Gives the faults that `faulty` took.
    pub fn record(&self, flags: &str, turns: &str) -> f64 {
        let ran = self.run(pmu(&format!("record {flags} -- ./turns {turns}")));
        ran.stdout.trim().parse().unwrap()
    }

    pub fn report(&self, flags: &str) -> Value {
        self.run(pmu(&format!("report --json {flags}"))).json()
    }
}

/// A function's row in the first table.
pub fn row<'a>(report: &'a Value, symbol: &str) -> &'a Value {
    let mut rows = report["events"][0]["rows"].as_array().unwrap().iter();
    let found = rows.find(|row| row["symbol"] == symbol);
    found.unwrap_or_else(|| panic!("no {symbol} in {report}"))
}

fn faults(sums: &Value) -> f64 {
    let faults = sums["counters"]["page-faults"].as_f64();
    faults.unwrap_or_else(|| panic!("no faults in {sums}"))
}

#[track_caller]
fn assert_blended(sums: &Value) {
    assert_eq!(sums["absent"]["page-faults"], "blended", "{sums}");
    assert!(sums["counters"].is_null(), "{sums}");
    assert!(sums["ratios"].is_null(), "{sums}");
}

const READING: &str = "-e cpu-clock --read page-faults";

/// However short the turns and however large its share, `clean` is charged with no fault. The
/// thread keeps them all.
#[test]
fn short_turns_are_blended() {
    require_root!();
    let turns = Turns::build();
    for lengths in ["20 20", "380 20", "1000 1000"] {
        let taken = turns.record(READING, &format!("{lengths} 500 1"));
        let report = turns.report("");
        assert_blended(&row(&report, "clean")["self"]);
        assert_blended(&row(&report, "faulty")["self"]);
        let by_thread = turns.report("--sort tid");
        let thread = faults(&by_thread["events"][0]["rows"][0]["self"]);
        assert_eq!(thread, faults(&report["events"][0]));
        // A delta is absent if the host does not announce a switch.
        assert!(thread > taken / 2.0, "{by_thread}");
    }
}

/// Lines, slices, the page and the exports have no figure either, and the caller has its own.
#[test]
fn no_view_shows_a_blend() {
    require_root!();
    let turns = Turns::build();
    turns.record(&format!("-g {READING}"), "20 20 1500 1");
    let report = turns.report("");
    let all = faults(&report["events"][0]);
    assert!(is_near(faults(&row(&report, "main")["total"]), all, 0.05));
    assert_blended(&row(&report, "clean")["total"]);
    assert_blended(&row(&turns.report("--sort line"), "clean")["self"]);
    let slice = turns.report("--symbols clean");
    assert_blended(&row(&slice, "clean")["self"]);
    assert_blended(&slice["events"][0]);

    let text = turns.run(pmu("report")).stdout;
    let clean = text.lines().find(|line| line.contains(" clean "));
    assert_eq!(clean.unwrap().matches("blended").count(), 2, "{text}");
    assert_eq!(text.matches("pmu record -M").count(), 1, "{text}");
    let page = turns.run(pmu("report --html -")).stdout;
    assert!(page.contains(r#"["blended"]"#) && page.contains("pmu record -M"));

    let folded = turns.run(pmu("export --format folded --weight page-faults"));
    let sum = |part: &str| -> f64 {
        let lines = folded.stdout.lines().filter(|line| line.contains(part));
        lines
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    };
    assert_eq!([sum(""), sum(";clean")], [all, 0.0], "{folded}");
    assert!(is_near(sum(";main;[blended] "), all, 0.05), "{folded}");
    turns.run(pmu("export --format pprof -o out"));
    let top = "tool pprof -top -sample_index page-faults out";
    let top = turns.run(tool("go", top)).stdout;
    assert!(top.contains("[blended]") && !top.contains("clean"), "{top}");
}

/// Turns of 100 ms have their figures, with stacks or without, and in a slice.
#[test]
fn long_turns_keep_their_figures() {
    require_root!();
    let turns = Turns::build();
    for stacks in ["", "-g"] {
        turns.record(&format!("{stacks} {READING}"), "100000 100000 700 0");
        let report = turns.report("");
        let all = faults(&report["events"][0]);
        assert!(faults(&row(&report, "clean")["self"]) < all / 20.0);
        assert!(faults(&row(&report, "faulty")["self"]) > all * 0.9);
        let slice = turns.report("--time 0%-70%");
        assert!(faults(&row(&slice, "clean")["self"]) < all / 20.0);
        // This one lacks the samples in interrupts, which on a busy machine leaves too much in doubt.
        let slice = turns.report("--symbols clean");
        let own = &row(&slice, "clean")["self"];
        assert!(own["absent"]["page-faults"] == "blended" || faults(own) < all / 20.0);
    }
}
