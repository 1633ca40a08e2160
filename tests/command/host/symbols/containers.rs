//! Programs with their own mounts and process ids.

use std::process::Stdio;

use pmu_tests::{Run, Running, require_root, wait_until};

use super::lab::{FAULTS, Lab, NO_ID, assert_faults_in, samples_in};

/// The programs, and the functions that they fault in.
const PROGRAMS: [(&str, &str); 2] = [("app", "inside"), ("jit", "JS:*hot loop")];

/// Runs `pmu WORDS` on a container that has `program` in a `/tmp` of its own.
fn contained(words: &str, program: &str) -> (Lab, Running) {
    let lab = Lab::new();
    lab.sh(&format!("gcc -O2 -DNAME=inside -o {program} {program}.c"));
    let running = lab
        .pmu(words)
        .words("-- unshare --mount --pid --fork sh -ec")
        .arg(format!(
            "mount -t tmpfs none /tmp; cp {program} /tmp; rm {program}; exec /tmp/{program}"
        ))
        .stdin(Stdio::piped())
        .start();
    (lab, running)
}

/// A live stream names code that only the container has.
#[test]
fn a_stream_looks_inside() {
    require_root!();
    for (program, function) in PROGRAMS {
        let (_lab, mut stream) = contained("stream --json -e page-faults:u -c 1", program);
        stream.wait_for(function);
        stream.send_line("");
        assert_faults_in(&stream.finish().exited(0), function);
    }
}

/// A recording still has those names when the container is gone.
#[test]
fn a_recording_outlives_its_container() {
    require_root!();
    for (program, function) in PROGRAMS {
        let (lab, mut record) = contained(FAULTS, program);
        // Samples are written after the recorder has seen the mappings before them.
        wait_until("a sample in the container", || {
            let lines = lab.pmu("script").run().stdout;
            lines.contains("inside") || lines.contains("([jit])")
        });
        record.send_line("");
        record.finish().exited(0);
        assert_faults_in(&lab.script(""), function);
    }
}

/// Without a build id, a container's binary has its own names or none, but never those of the host's.
#[test]
fn the_hosts_file_lends_no_names() {
    require_root!();
    let lab = Lab::new();
    lab.build_app("inside", NO_ID);
    lab.sh("mv app inner");
    lab.build_app("outside", NO_ID);
    let mut record = lab.pmu(FAULTS);
    record
        .words("-- unshare --mount sh -ec")
        .arg("mount --bind inner app; exec ./app");
    let mut record = record.stdin(Stdio::piped()).start();
    wait_until("a sample in the container", || {
        lab.pmu("script").run().stdout.contains("/app)")
    });
    record.send_line("");
    record.finish().exited(0);
    assert_faults_in(&lab.script(""), "inside");
    lab.sh("rm -r .cache");
    let lines = lab.script("");
    assert!(samples_in(&lines, "outside").is_empty());
    assert!(lines.stderr.contains("another file is at that path"));
}
