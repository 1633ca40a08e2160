//! `record -M`, on the program in which `clean` and `faulty` take turns.

use pmu_tests::{Run, assert_near, perf, pmu, require_root, scratch, tool};
use serde_json::{Value, json};

use super::blends::{Turns, row};

/// A metric's value and error.
#[track_caller]
fn metric(sums: &Value, name: &str) -> [f64; 2] {
    let part = |key| sums["metrics"][name][key].as_f64();
    ["value", "error"].map(|key| part(key).unwrap_or_else(|| panic!("no {name} in {sums}")))
}

/// However short the turns, `clean` has a rate of exactly 0, and `faulty` all of its faults: each
/// one, or within the error where one in 13 is sampled.
#[test]
fn each_function_has_its_own() {
    require_root!();
    let turns = Turns::build();
    let flags = "-M rate=page-faults/duration_time,all=page-faults -M some=minor-faults/period=13/";
    for lengths in ["3 3", "380 20", "1000 1000"] {
        let faults = turns.record(flags, &format!("{lengths} 200 1"));
        let report = turns.report("");
        assert_eq!(report["events"][0]["event"], "cpu-clock");
        let [clean, faulty] = ["clean", "faulty"].map(|name| &row(&report, name)["self"]);
        assert_eq!(
            clean["metrics"]["rate"],
            json!({"value": 0.0, "error": 0.0})
        );
        assert_eq!(metric(clean, "some")[0], 0.0);
        let [all, error] = metric(faulty, "all");
        assert!((all - faults).abs() <= error, "{faults}: {faulty}");
        let [some, error] = metric(faulty, "some");
        assert!(
            (some - faults).abs() < error && error < faults / 2.0,
            "{faulty}"
        );
    }
}

/// Callers, lines, the text and pprof have the metric, and a later formula can use it.
#[test]
fn every_view_has_the_metric() {
    require_root!();
    let turns = Turns::build();
    let faults = turns.record("-g -e cpu-clock -M n=page-faults/period=31/", "20 20 300 1");
    let report = turns.report("-M twice=2*N");
    let faulty = row(&report, "faulty");
    let [own, error] = metric(&faulty["self"], "n");
    assert!((own - faults).abs() < error, "{faults}: {faulty}");
    assert_eq!(metric(&faulty["self"], "twice")[0], 2.0 * own);
    assert_eq!(faulty["callers"][0]["symbol"], "main");
    assert!(metric(&faulty["callers"][0], "n")[0] > faults / 2.0);
    let by_line = turns.report("--sort line --filter faulty");
    let line = &by_line["events"][1]["rows"][0];
    assert_eq!(metric(&line["self"], "n")[0], own, "{line}");

    let text = turns.run(pmu("report")).stdout;
    let has_error = |name: &str| (text.lines()).any(|of| of.contains(name) && of.contains('±'));
    assert!(has_error(" faulty ") && has_error("<- main"), "{text}");
    turns.run(pmu("export --format pprof -o out"));
    let tags = turns.run(tool(
        "go",
        "tool pprof -tags -focus faulty -tagshow ^n$ out",
    ));
    let grouped = format!(",{:03} ±", own as u64 % 1000);
    assert!(tags.stdout.contains(&grouped), "{own}: {tags}");
}

/// perf's recording has the ratio of its events, and takes formulas over them.
#[test]
fn perfs_recordings_have_metrics() {
    require_root!();
    let turns = Turns::build();
    let record = perf("record -N -e cpu-clock,page-faults -- ./turns 20 20 300 1");
    let faults: f64 = turns.run(record).stdout.trim().parse().unwrap();
    let report = turns.report("");
    assert_eq!(
        metric(&row(&report, "clean")["self"], "page-faults/ms")[0],
        0.0
    );
    let report = turns.report("-M all=PAGE-FAULTS");
    let [all, error] = metric(&row(&report, "faulty")["self"], "all");
    assert!((all - faults).abs() < error, "{faults}: {report}");
}

/// What cannot be had by function is refused by name.
#[test]
fn refusals_name_the_metric() {
    require_root!();
    let dir = scratch();
    let refused = |words: &str| pmu(words).current_dir(&dir).exits(2).stderr;
    assert!(refused("record -M each=cs/#num_cpus -- true").contains("-M each: it is about whole"));
    let mut record = pmu("record -M n=cs -- true");
    record.current_dir(&dir).succeeds();
    for (words, says) in [
        (
            "report -M m=faults",
            "-M m: the recording did not sample faults",
        ),
        ("report -M m=cs/duration_time", "sampled no clock"),
        ("report -M m=cs)", "an operator is missing"),
        ("report -M n,", "needs a name"),
        ("export --format folded -M n", "use --format pprof"),
    ] {
        let told = refused(words);
        assert!(told.contains(says), "{told}");
    }
}

/// The time that the samples of page faults take is not in the time that their rate is over.
#[test]
fn sampling_does_not_dilute_a_rate() {
    require_root!();
    let turns = Turns::build();
    turns.record("-g -M ms=cpu-clock,n=page-faults", "1 1000 150 1");
    let report = turns.report("");
    let total = |name| row(&report, name)["total"].clone();
    let milliseconds = |sums: &Value| sums["period"].as_f64().unwrap() / 1e6;
    let (faulty, sampling) = (total("faulty"), milliseconds(&total("___perf_sw_event")));
    assert!(sampling > milliseconds(&faulty) / 10.0, "{report}");
    assert_near(
        metric(&faulty, "ms")[0],
        milliseconds(&faulty) - sampling,
        0.05,
    );
}
