//! Code that is made at run time.

use std::fs;

use pmu_tests::{Ran, Run, require_root};

use super::lab::{FAULTS, Lab, PAGES, samples_in};

/// Removes the perf map of the recorded process when it is dropped.
struct MapPath(String);

impl MapPath {
    fn of(lines: &Ran) -> Self {
        Self(format!(
            "/tmp/perf-{}.map",
            lines.records("sample")[0]["pid"]
        ))
    }
}

impl Drop for MapPath {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}

fn built(flags: &str) -> Lab {
    let lab = Lab::new();
    lab.sh(&format!("gcc -O2 {flags} -o rejit rejit.c"));
    lab
}

#[track_caller]
fn assert_named_in_turn(lines: &Ran) {
    let [before, after] = ["before", "after"].map(|name| samples_in(lines, name));
    assert_eq!([before.len(), after.len()], [PAGES; 2], "{}", lines.stderr);
    assert!(before[PAGES - 1]["time"].as_u64() < after[0]["time"].as_u64());
}

#[track_caller]
fn assert_unnamed(lines: &Ran, reason: &str) {
    let mut samples = lines.records("sample");
    samples.retain(|sample| sample["dso"] == "[jit]");
    assert_eq!(samples.len(), 2 * PAGES);
    assert!(samples.iter().all(|sample| sample.get("symbol").is_none()));
    assert_eq!(lines.stderr.matches(reason).count(), 1, "{}", lines.stderr);
}

/// Replaced code has the name of its time, even when the map is another process's by now, or gone.
#[test]
fn a_map_is_kept_with_its_times() {
    require_root!();
    let lab = built("-DMAP");
    lab.pmu(FAULTS).words("-- ./rejit").succeeds();
    let map = MapPath::of(&lab.script(""));
    fs::write(&map.0, "0 7fffffffffffffff another\n").unwrap();
    assert_named_in_turn(&lab.script(""));
    drop(map);
    assert_named_in_turn(&lab.script(""));
}

/// So it has in a live stream.
#[test]
fn a_stream_follows_replaced_code() {
    require_root!();
    let lab = built("-DMAP");
    let lines = lab
        .pmu("stream --json -e page-faults:u -c 1 -- ./rejit")
        .succeeds();
    let _map = MapPath::of(&lines);
    assert_named_in_turn(&lines);
}

/// perf does not note when a line was written, so neither of two names can be trusted.
#[test]
fn replaced_code_has_no_name_without_times() {
    require_root!();
    let lab = built("-DMAP");
    lab.perf(FAULTS)
        .words("--no-bpf-event -N -- ./rejit")
        .succeeds();
    let lines = lab.script("");
    let _map = MapPath::of(&lines);
    assert_unnamed(&lines, "does not say when");
}

/// A map that is older than its process is not its own, whoever made the recording.
#[test]
fn an_old_map_is_not_used() {
    require_root!();
    let lab = built("");
    let run = "echo 0 7fffffffffffffff old > /tmp/perf-$$.map; touch -d '30 days ago' /tmp/perf-$$.map; exec ./rejit";
    for mut record in [
        lab.pmu(FAULTS),
        lab.perf(&format!("{FAULTS} --no-bpf-event -N")),
    ] {
        record.words("-- sh -c").arg(run).succeeds();
        let lines = lab.script("");
        let _map = MapPath::of(&lines);
        assert_unnamed(&lines, "no perf map of its own");
    }
}

/// Without a map, one line names the flag of the runtime, which is known by its file's name.
#[test]
fn a_missing_map_has_its_flag_named() {
    require_root!();
    let lab = built("");
    lab.sh("mv rejit node");
    lab.pmu(FAULTS).words("-- ./node").succeeds();
    assert_unnamed(&lab.script(""), "--perf-basic-prof");
}

/// A jitdump is kept with the recording, which perf can also inject it into.
#[test]
fn a_jitdump_names_code() {
    require_root!();
    let lab = built("-DDUMP");
    lab.pmu(FAULTS).words("-k 1 -- ./rejit").succeeds();
    lab.perf("inject --jit -i perf.data -o injected").succeeds();
    lab.sh("rm jit-*.dump");
    assert_named_in_turn(&lab.script(""));
    let theirs = lab.perf("script -F ip,sym -i injected").succeeds().stdout;
    assert_eq!(theirs.matches(" before\n").count(), PAGES);
    let injected = lab.script("-i injected");
    assert_named_in_turn(&injected);
    assert_eq!(injected.stderr, "");
}

/// perf's recording is named from the jitdump, before `perf inject` as after it.
#[test]
fn perfs_jitdump_recordings_are_named() {
    require_root!();
    let lab = built("-DDUMP");
    lab.perf(FAULTS)
        .words("-k 1 --no-bpf-event -N -- ./rejit")
        .succeeds();
    assert_named_in_turn(&lab.script(""));
    lab.perf("inject --jit -i perf.data -o injected").succeeds();
    lab.sh("rm -r jit-*.dump .debug");
    let lines = lab.script("-i injected");
    assert_named_in_turn(&lines);
    assert_eq!(lines.stderr, "");
}
