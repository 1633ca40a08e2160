//! What `record` keeps, so that a recording outlives its files.

use std::fs;
use std::os::unix::fs::MetadataExt;

use pmu_tests::{Run, require_root};

use super::lab::{FAULTS, Lab, NO_ID, assert_faults_in, samples_in};

/// A binary keeps its names when it is built again, replaced by an older file, or stripped.
#[test]
fn a_recording_outlives_its_binary() {
    require_root!();
    for flags in ["", NO_ID] {
        let lab = Lab::new();
        lab.build_app("older", flags);
        lab.sh("mv app older");
        lab.build_app("first", flags);
        lab.pmu(FAULTS).words("-- ./app").succeeds();
        for change in ["strip app", "mv older app", "rm app"] {
            lab.sh(change);
            let lines = lab.script("");
            assert_faults_in(&lines, "first");
            assert_eq!(lines.stderr, "");
        }
    }
}

/// The debug file beside a binary is kept with it.
#[test]
fn a_debug_file_is_kept() {
    require_root!();
    let lab = Lab::new();
    lab.build_app("first", "");
    lab.sh("objcopy --only-keep-debug app app.dbg; objcopy --strip-all --add-gnu-debuglink=app.dbg app");
    lab.pmu(FAULTS).words("-- ./app").succeeds();
    lab.sh("rm app app.dbg");
    assert_faults_in(&lab.script(""), "first");
}

/// Two programs without build ids that took turns in one inode do not get each other's names.
#[test]
fn an_overwritten_binary_lends_no_names() {
    require_root!();
    let lab = Lab::new();
    lab.build_app("second", NO_ID);
    lab.sh("mv app next");
    lab.build_app("first", NO_ID);
    let run = "./app one; sleep 0.3; cat next > app; ./app two; sleep 0.3";
    lab.pmu(FAULTS).words("-- sh -c").arg(run).succeeds();
    let lines = lab.script("");
    for (function, other) in [("first", "two"), ("second", "one")] {
        assert!(
            samples_in(&lines, function)
                .iter()
                .all(|sample| sample["comm"] != other)
        );
    }
    assert!(lines.stdout.contains(r#""comm":"two""#));
}

/// At its limit the cache drops what was used longest ago, and it takes nothing larger than itself.
#[test]
fn the_oldest_copy_goes_first() {
    require_root!();
    let lab = Lab::new();
    let record = |id: &str, mebibytes: u32| {
        lab.build_app("first", &format!("-Wl,--build-id=0x{id}"));
        lab.sh(&format!("truncate -s {mebibytes}M app"));
        lab.pmu(FAULTS)
            .words("-- ./app")
            .env("PMU_CACHE_MB", "28")
            .succeeds()
    };
    for id in ["aa", "bb", "aa", "cc"] {
        record(id, 10);
    }
    assert!(record("dd", 30).stderr.contains("raise PMU_CACHE_MB"));
    let is_kept = |id| lab.path(".cache/pmu/build-id").join(id).exists();
    assert_eq!(
        ["aa", "bb", "cc", "dd"].map(is_kept),
        [true, false, true, false]
    );
}

/// Under sudo the user gets a private copy of what the user can read, and root alone of the rest.
#[test]
fn a_copy_is_no_more_readable_than_its_original() {
    require_root!();
    let lab = Lab::new();
    lab.sh("chmod 777 .; mkdir -m 700 closed");
    for (id, mode, folder, owner) in [
        ("aa", 755, ".", 65534),
        ("bb", 700, ".", 0),
        ("cc", 755, "closed", 0),
    ] {
        lab.build_app("first", &format!("-Wl,--build-id=0x{id}"));
        lab.sh(&format!("install -m {mode} app {folder}/run"));
        let mut record = lab.pmu(&format!("{FAULTS} --keep-root -- {folder}/run"));
        record
            .envs([("SUDO_UID", "65534"), ("SUDO_GID", "65534")])
            .succeeds();
        let copy = fs::metadata(lab.path(".cache/pmu/build-id").join(id)).unwrap();
        assert_eq!((copy.uid(), copy.mode() & 0o777), (owner, 0o600), "{id}");
    }
}

/// GNU ld gives one build id to programs that differ only in a name. Each still has its own.
#[test]
fn twins_keep_their_own_names() {
    require_root!();
    let lab = Lab::new();
    lab.sh("for name in alpha gamma; do gcc -O2 -DNAME=$name -Wl,--build-id=0xabcd -o $name app.c; done");
    lab.pmu(FAULTS)
        .words("-- sh -c")
        .arg("./alpha; ./gamma")
        .succeeds();
    let both = lab.script("");
    for name in ["alpha", "gamma"] {
        assert_faults_in(&both, name);
    }
    lab.pmu(FAULTS).words("-- ./gamma").succeeds();
    lab.sh("sleep 0.1; cp alpha gamma");
    assert_faults_in(&lab.script(""), "gamma");
}
