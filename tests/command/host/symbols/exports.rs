//! Each export, read by a program that is not ours.

use std::fs;

use pmu_tests::{Run, require_root, tool};
use serde_json::{Value, json};

use super::lab::{Lab, PAGES};

/// A thread name that acts in HTML, folded stacks, a terminal and a line of text.
const NAME: &str = "<script>a;b\x1b\n";

/// Records `app` with a counter that is 1 in each sample, exports it to `out`, and gives the lines.
fn exported(format: &str) -> (Lab, Vec<Value>) {
    let lab = Lab::new();
    lab.build_app("fill", "-O0");
    lab.pmu("record -g -d -e page-faults:u -c 1 --read minor-faults:u -- ./app")
        .arg(NAME)
        .succeeds();
    lab.pmu("export -o out --format").arg(format).succeeds();
    let samples = lab.script("").records("sample");
    (lab, samples)
}

fn counted<'a>(samples: impl IntoIterator<Item = &'a Value>) -> u64 {
    let delta = |sample: &Value| sample["counters"]["minor-faults:u"]["delta"].as_u64();
    let total = samples.into_iter().filter_map(delta).sum();
    assert!(total > 0);
    total
}

fn in_fill(samples: &[Value]) -> Vec<&Value> {
    let found: Vec<_> = samples
        .iter()
        .filter(|sample| sample["symbol"] == "fill")
        .collect();
    assert!(found.len() >= PAGES);
    found
}

/// DuckDB finds the same rows as `script` prints, with the machine that they came from.
#[test]
fn duckdb_reads_parquet() {
    require_root!();
    let (lab, samples) = exported("parquet");
    let query = "SELECT host, cpu_id, abs(epoch(now()) - epoch(wall_time)) < 600, \
        time, cpu, pid, tid, comm, event, period, ip, symbol, dso, stack, counters['minor-faults:u'], \
        mem_addr, data_symbol, uncore, ibs FROM read_parquet('out')";
    let program = "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))";
    let rows = tool("python3", "-c")
        .args([program, query])
        .current_dir(lab.path(""))
        .succeeds()
        .json();
    let rows = rows.as_array().unwrap();
    let (host, cpu_id) = (lab.sh("uname -n").stdout, &rows[0][1]);
    assert!(cpu_id.is_string());
    assert_eq!(rows.len(), samples.len());
    let number = |hex: &Value| u64::from_str_radix(&hex.as_str().unwrap()[2..], 16).unwrap();
    for (row, s) in rows.iter().zip(&samples) {
        let stack: Vec<_> = s["stack"]
            .as_array()
            .unwrap()
            .iter()
            .map(|frame| &frame["symbol"])
            .collect();
        let expected = json!([
            host.trim(),
            cpu_id,
            true,
            s["time"],
            s["cpu"],
            s["pid"],
            s["tid"],
            s["comm"],
            s["event"],
            s["period"],
            number(&s["ip"]),
            s["symbol"],
            s["dso"],
            stack,
            s["counters"]["minor-faults:u"]["delta"],
            number(&s["mem"]["addr"]),
            s["data"]["symbol"],
            null,
            null,
        ]);
        assert_eq!(row, &expected);
    }
    assert_eq!(in_fill(&samples)[0]["comm"], NAME);
}

/// Go's pprof finds the samples, the counter, the callers and the inlined functions.
#[test]
fn go_reads_pprof() {
    require_root!();
    let (lab, samples) = exported("pprof");
    let pprof = |flags: &str| lab.sh(&format!("go tool pprof {flags} out")).stdout;
    let flat_and_total = |table: &str, function: &str| {
        let row = table
            .lines()
            .find(|line| line.ends_with(function))
            .unwrap_or_else(|| panic!("{table}"));
        let cells: Vec<_> = row.split_whitespace().collect();
        [cells[0], cells[3]].map(|cell| cell.parse::<u64>().unwrap())
    };
    let fill = in_fill(&samples);
    let by_samples = pprof("-top");
    assert_eq!(flat_and_total(&by_samples, " fill")[0], fill.len() as u64);
    assert!(flat_and_total(&by_samples, " main")[1] >= fill.len() as u64);
    assert_eq!(
        flat_and_total(&pprof("-top -sample_index minor-faults:u"), " fill")[0],
        counted(fill)
    );
    assert!(pprof("-tags").contains(r"<script>a;b\u{1b}\n"));
    assert!(pprof("-comments").starts_with(&format!("{} samples, 0 lost", samples.len())));

    lab.pmu("export -o out --format pprof --inline --lines")
        .succeeds();
    assert!(flat_and_total(&pprof("-top"), " touch (inline)")[0] >= PAGES as u64);
    assert!(pprof("-top -lines").contains("touch.h:"));
}

/// Folded stacks add up to the samples or to a counter, and no name splits a stack or a line.
#[test]
fn folded_stacks_add_up() {
    require_root!();
    let (lab, samples) = exported("folded");
    let sum = |text: &str, ending: &str| -> u64 {
        let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
        lines
            .filter(|(stack, _)| stack.ends_with(ending))
            .map(|(_, count)| count.parse::<u64>().unwrap())
            .sum()
    };
    let text = fs::read_to_string(lab.path("out")).unwrap();
    assert_eq!(sum(&text, ""), samples.len() as u64);
    assert!(sum(&text, ";main;fill") >= PAGES as u64);
    assert!(
        text.lines()
            .any(|line| line.starts_with(r"<script>a:b\u{1b}\n;")),
        "{text}"
    );

    let by_counter = lab
        .pmu("export --format Folded --weight minor-faults:u")
        .succeeds();
    assert_eq!(sum(&by_counter.stdout, ""), counted(&samples));
    let refused = lab.pmu("export --format folded --weight cycles").exits(2);
    assert!(refused.stderr.contains("samples, period, minor-faults:u"));
}

/// The Firefox profile's tables lead from each sample to its function, beside a counter track.
#[test]
fn the_firefox_profile_has_stacks_and_counters() {
    require_root!();
    let (lab, samples) = exported("firefox");
    let profile: Value = serde_json::from_slice(&fs::read(lab.path("out")).unwrap()).unwrap();
    let thread = &profile["threads"][0];
    assert_eq!(thread["name"], NAME);
    let at = |table: &'_ Value, index: &Value| table[index.as_u64().unwrap() as usize].clone();
    let function = |stack: &Value| {
        let function = at(
            &thread["frameTable"]["func"],
            &at(&thread["stackTable"]["frame"], stack),
        );
        at(
            &thread["stringArray"],
            &at(&thread["funcTable"]["name"], &function),
        )
    };
    let stacks = thread["samples"]["stack"].as_array().unwrap();
    assert_eq!(stacks.len(), samples.len());
    let fill: Vec<_> = stacks
        .iter()
        .filter(|stack| function(stack) == "fill")
        .collect();
    assert_eq!(fill.len(), in_fill(&samples).len());
    assert_eq!(
        function(&at(&thread["stackTable"]["prefix"], fill[PAGES - 1])),
        "main"
    );

    let counter = &profile["counters"][0];
    assert_eq!(
        (&counter["name"], &counter["pid"]),
        (&json!("minor-faults:u"), &thread["pid"])
    );
    let counts = counter["samples"]["count"].as_array().unwrap().iter();
    assert_eq!(
        counts.map(|count| count.as_f64().unwrap()).sum::<f64>(),
        counted(&samples) as f64
    );
}
