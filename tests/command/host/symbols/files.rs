//! Which file the names come from.

use pmu_tests::{Run, require_root};

use super::lab::{FAULTS, Lab, NO_ID, assert_faults_in, samples_in};

fn recorded(flags: &str) -> Lab {
    let lab = Lab::without_cache();
    lab.build_app("first", flags);
    lab.pmu(FAULTS).words("-- ./app").succeeds();
    lab
}

/// `script` gives `app` no names at all, and says why once.
#[track_caller]
fn assert_refused(lab: &Lab, reason: &str) {
    let (script, app) = (lab.script(""), lab.path("app"));
    let mut samples = script.records("sample");
    samples.retain(|sample| sample["dso"] == app.to_str().unwrap());
    assert!(!samples.is_empty() && samples.iter().all(|sample| sample.get("symbol").is_none()));
    assert_eq!(
        script.stderr.matches(reason).count(),
        1,
        "{}",
        script.stderr
    );
}

/// A binary that was built again after the recording does not lend its names.
#[test]
fn a_replaced_binary_is_refused() {
    require_root!();
    let lab = recorded("");
    assert_faults_in(&lab.script(""), "first");
    lab.build_app("second", "");
    assert_refused(&lab, "it is not the file that ran");
}

/// Without a build id, the file's age tells.
#[test]
fn a_newer_file_without_an_id_is_refused() {
    require_root!();
    let lab = recorded("-Wl,--build-id=none -no-pie");
    assert_faults_in(&lab.script(""), "first");
    lab.sh("touch -d '1 minute' app");
    assert_refused(&lab, "the file has changed since");
}

/// So it is with an older file that took its place, or its bytes and its time.
#[test]
fn an_older_file_without_an_id_is_refused() {
    require_root!();
    for (replace, reason) in [
        ("mv older app", "another file is at that path"),
        ("cp -p older app", "the file has changed since"),
    ] {
        let lab = Lab::without_cache();
        lab.build_app("older", NO_ID);
        lab.sh("mv app older");
        lab.build_app("first", NO_ID);
        lab.pmu(FAULTS).words("-- ./app").succeeds();
        lab.sh(&format!("sleep 0.1; {replace}"));
        assert_refused(&lab, reason);
    }
}

/// A FIFO or a device where the binary was is not read.
#[test]
fn only_regular_files_are_read() {
    require_root!();
    let lab = recorded("");
    for replace in ["mkfifo app", "ln -s /dev/zero app"] {
        lab.sh(&format!("rm app; {replace}"));
        assert_refused(&lab, "not a regular file");
    }
}

/// The copy in perf's cache stands in for a binary that was replaced.
#[test]
fn perfs_cache_is_used() {
    require_root!();
    let lab = Lab::new();
    lab.build_app("first", "");
    lab.perf(FAULTS).words("--no-bpf-event -- ./app").succeeds();
    lab.build_app("second", "");
    assert_faults_in(&lab.script(""), "first");
}

/// A stripped binary gets names and lines from a debug file that it links to, if that is its own.
#[test]
fn a_linked_debug_file_is_found() {
    require_root!();
    let split =
        "mkdir -p .debug; objcopy --only-keep-debug --compress-debug-sections app .debug/app.dbg";
    for id in ["sha1", "none"] {
        let (lab, flags) = (Lab::without_cache(), format!("-Wl,--build-id={id}"));
        lab.build_app("first", &flags);
        lab.sh(&format!(
            "{split}; objcopy --strip-all --add-gnu-debuglink=.debug/app.dbg app; mv app stripped"
        ));
        lab.pmu(FAULTS).words("-- ./stripped").succeeds();
        let script = lab.script("--lines");
        assert_faults_in(&script, "first");
        let fault = samples_in(&script, "first").pop().unwrap();
        let source = std::fs::read_to_string(fault["file"].as_str().unwrap()).unwrap();
        let line = source
            .lines()
            .nth(fault["line"].as_u64().unwrap() as usize - 1)
            .unwrap();
        assert!(line.contains("start[page * STEP] = 1"), "{line}");

        lab.build_app("second", &flags);
        lab.sh(split);
        let lines = lab.script("").stdout;
        assert!(!lines.contains("first") && !lines.contains("second"));
    }
}

/// A debug file is also found by its build id alone.
#[test]
fn a_debug_folder_is_searched() {
    require_root!();
    let lab = Lab::new();
    lab.build_app("first", "-Wl,--build-id=0xabcdef0123456789");
    lab.sh("mkdir -p lib/.build-id/ab; objcopy --only-keep-debug app lib/.build-id/ab/cdef0123456789.debug; strip app");
    lab.pmu(FAULTS).words("-- ./app").succeeds();
    assert!(samples_in(&lab.script(""), "first").is_empty());
    assert_faults_in(
        &lab.pmu("script --json")
            .env("PMU_DEBUG_DIRS", lab.path("lib"))
            .succeeds(),
        "first",
    );
}
