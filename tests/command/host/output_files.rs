//! Where a recording goes, whose it is, and what becomes of what was there.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use pmu_tests::{Run, Unprivileged, perf, pmu, require_root, scratch, tool, wait_until};

fn record(dir: impl AsRef<Path>, words: &str) -> Command {
    let mut command = pmu("record -e page-faults -c 1");
    command.words(words).current_dir(dir);
    command
}

fn names(dir: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = entries.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

fn faults_in(recording: &Path) -> usize {
    let script = pmu("script -i").arg(recording).succeeds();
    script.stdout.matches("touch_pages").count()
}

/// A recording is private, and the one before it is kept. A command that cannot start touches
/// neither.
#[test]
fn the_earlier_recording_is_kept() {
    require_root!();
    let dir = scratch();
    let files = ["perf.data", "perf.data.old"].map(|name| dir.path().join(name));
    record(&dir, "").workload("faults 10").succeeds();
    record(&dir, "").workload("faults 20").succeeds();
    let failed = record(&dir, "-- ./no-such-command").run();
    assert!(
        !failed.status.success() && failed.stderr.contains("no-such-command"),
        "{failed}"
    );
    assert_eq!(names(&dir), ["perf.data", "perf.data.old"]);
    assert_eq!(files.each_ref().map(|file| faults_in(file)), [20, 10]);
    assert_eq!(
        files.map(|file| file.metadata().unwrap().mode() & 0o777),
        [0o600; 2]
    );
}

/// An export that is aimed at its own input keeps that recording.
#[test]
fn an_export_does_not_destroy_a_recording() {
    require_root!();
    let dir = scratch();
    record(&dir, "").workload("faults 10").succeeds();
    pmu("export --format folded -o perf.data")
        .current_dir(&dir)
        .succeeds();
    assert_eq!(faults_in(&dir.path().join("perf.data.old")), 10);
}

/// Under sudo the file is the invoker's, and no link that was planted for it is written through.
#[test]
fn sudo_gives_the_file_away_and_follows_no_link() {
    require_root!();
    let user = Unprivileged::new();
    let private = scratch();
    let [victim, absent] = ["victim", "absent"].map(|name| private.path().join(name));
    fs::write(&victim, "precious").unwrap();
    let at = |name| user.home().join(name);
    symlink(&victim, at("soft")).unwrap();
    symlink(&absent, at("dangling")).unwrap();
    fs::hard_link(&victim, at("hard")).unwrap();
    symlink(&victim, at("hard.old")).unwrap();
    for name in ["soft", "dangling", "hard"] {
        record(user.home(), &format!("-o {name} -- ./workload faults 10"))
            .envs([("SUDO_UID", "65534"), ("SUDO_GID", "65533")])
            .succeeds();
        let made = at(name).symlink_metadata().unwrap();
        assert_eq!(
            (made.uid(), made.gid(), made.mode()),
            (65534, 65533, 0o100_600),
            "{name}"
        );
        assert_eq!(faults_in(&at(name)), 10);
    }
    assert_eq!(names(&private), ["victim"]);
    assert_eq!(fs::read_to_string(&victim).unwrap(), "precious");
    assert_eq!(victim.metadata().unwrap().uid(), 0);
}

/// A FIFO gets the pipe format and stays a FIFO. Devices stay devices, and a full one is named.
#[test]
fn fifos_and_devices_are_used_in_place() {
    require_root!();
    let dir = scratch();
    // Copies of /dev/null and /dev/full, so that a fault cannot replace the machine's own.
    for node in ["fifo p", "null c 1 3", "full c 1 7"] {
        tool("mknod", node).current_dir(&dir).succeeds();
    }
    let consumer = pmu("script -i fifo").current_dir(&dir).start();
    record(&dir, "-o fifo").workload("faults 10").succeeds();
    assert_eq!(consumer.finish().stdout.matches("touch_pages").count(), 10);
    if File::open(dir.path().join("null")).is_err() {
        return pmu_tests::skip("the temporary folder allows no devices");
    }
    record(&dir, "-o null").workload("faults 10").succeeds();
    let failed = record(&dir, "-o full").workload("faults 10").exits(1);
    assert!(failed.stderr.contains("No space left"), "{failed}");
    assert_eq!(names(&dir), ["fifo", "full", "null"]);
    let kind = |name| dir.path().join(name).metadata().unwrap().file_type();
    assert!(kind("fifo").is_fifo() && kind("null").is_char_device());
}

/// While nobody reads the pipe, the workload runs on and the recorder does not grow. Afterwards
/// each sample has been delivered or counted as lost.
#[test]
fn a_stalled_consumer_costs_counted_samples_and_no_memory() {
    const FAULTS: u64 = 300_000;
    require_root!();
    let dir = scratch();
    let mut recorder = record(&dir, "-g -m 64K -o -")
        .workload(&format!("faults {FAULTS} --report done"))
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let done = dir.path().join("done");
    wait_until("the faults", || {
        fs::metadata(&done).is_ok_and(|done| done.len() > 0)
    });
    let status = fs::read_to_string(format!("/proc/{}/status", recorder.id())).unwrap();
    let recording = dir.path().join("perf.data");
    let mut stream = recorder.stdout.take().unwrap();
    io::copy(&mut stream, &mut File::create(&recording).unwrap()).unwrap();
    assert!(recorder.wait().unwrap().success());

    let heap = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))
        .unwrap();
    let kibibytes: u64 = heap.trim_end_matches("kB").trim().parse().unwrap();
    assert!(kibibytes < 32 << 10, "{status}");
    let summary = pmu("script --json").current_dir(&dir).succeeds().summary();
    let [samples, lost] = ["samples", "lost"].map(|key| summary[key].as_u64().unwrap());
    // Starting and ending the workload takes a few hundred faults more.
    assert!(
        lost > FAULTS / 2 && (FAULTS..FAULTS + 1000).contains(&(samples + lost)),
        "{summary}"
    );
    let theirs = perf("script -G -F event -i -")
        .stdin(File::open(recording).unwrap())
        .succeeds();
    assert_eq!(theirs.stdout.lines().count() as u64, samples);
}

/// A piped recording is read where there is no file, and never passed over in silence.
#[test]
fn a_pipe_is_read_or_named() {
    require_root!();
    let dir = scratch();
    let piped = || {
        let mut shell = tool("sh", "-c");
        shell.arg(r#""$0" record -e faults -c 1 -o - -- "$1" faults 30 | "$0" script"#);
        let programs = [pmu_tests::pmu_path(), pmu_tests::workload_path()];
        shell.args(programs).current_dir(&dir).succeeds()
    };
    assert_eq!(piped().stdout.matches("touch_pages").count(), 30);
    record(&dir, "").workload("faults 10").succeeds();
    assert!(piped().stderr.contains("`-i -` reads standard input"));
}

/// A read-only file stays, and the limit on a file's size is named.
#[test]
fn limits_on_the_output_are_named() {
    require_root!();
    let user = Unprivileged::new();
    user.tool("install", "-m 444 /dev/null kept").succeeds();
    let ran = user.pmu("stat -o kept -- true").exits(1);
    assert!(ran.stderr.contains("read-only"), "{ran}");
    let limited = "--fsize=30000 ./pmu record -e faults -c 1 -- ./workload faults 5000";
    let ran = user.tool("prlimit", limited).exits(1);
    assert!(ran.stderr.contains("ulimit -f"), "{ran}");
}
