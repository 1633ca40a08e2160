//! `kill -9` of the recorder.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use pmu_tests::{Run, Signal, now, perf, pmu, require_root, wait_until};
use proptest::prelude::RngExt as _;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::{Pid, kill_process};

const MOMENTS: usize = 100;
const AT_ONCE: usize = 10;

/// What is recorded besides the faults, in turn.
const VARIANTS: [&str; 4] = ["-g", "-g -z", "", "--read syscalls:sys_enter_mmap"];

/// When the recorder is killed.
#[derive(Clone, Copy, Debug)]
enum Moment {
    AfterLaunch(Duration),
    AfterFileAppears(Duration),
}

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// The `/proc` folders of the processes that work in `dir`, which only this test's do.
fn processes_in(dir: &Path) -> Vec<PathBuf> {
    let works_there =
        |process: &PathBuf| process.join("cwd").read_link().is_ok_and(|cwd| cwd == dir);
    entries("/proc").filter(works_there).collect()
}

/// The BPF programs, maps and links that a process holds: the command that opens each by its
/// id, and that id.
fn bpf_objects(pid: u32) -> Vec<(i32, u32)> {
    let texts = entries(format!("/proc/{pid}/fdinfo")).flat_map(fs::read_to_string);
    let object = |line: &str| {
        let (key, id) = line.split_once(":\t")?;
        let commands = [("prog_id", 13), ("map_id", 14), ("link_id", 30)];
        let (_, command) = commands.into_iter().find(|&(name, _)| name == key)?;
        Some((command, id.parse().ok()?))
    };
    texts
        .flat_map(|text| text.lines().filter_map(object).collect::<Vec<_>>())
        .collect()
}

#[expect(unsafe_code, reason = "bpf has no safe form")]
fn exists(&(command, id): &(i32, u32)) -> bool {
    let attr = [id, 0, 0];
    // SAFETY: the kernel reads no more of `attr` than its size, and the descriptor is ours alone.
    unsafe {
        let fd = libc::syscall(libc::SYS_bpf, command, &raw const attr, size_of_val(&attr));
        fd >= 0 && libc::close(fd as i32) == 0
    }
}

/// Checks that a workload that outlived its recorder runs free, then ends it.
fn release(process: &Path) {
    let status = || fs::read_to_string(process.join("status")).unwrap_or_default();
    wait_until("the workload to start or give up", || {
        !status().starts_with("Name:\tpmu")
    });
    assert!(
        !status().to_lowercase().contains("state:\tt"),
        "it is stopped: {}",
        status()
    );
    for file in entries(process.join("fd")).flat_map(fs::read_link) {
        assert!(
            !file.to_string_lossy().starts_with("anon_inode"),
            "it keeps {file:?}"
        );
    }
    let pid = process
        .file_name()
        .unwrap()
        .to_str()
        .unwrap()
        .parse()
        .unwrap();
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).ok();
}

/// Returns how many BPF objects were seen to go.
fn kill_at(moment: Moment, variant: &str) -> usize {
    // A disk that stalls would hold back more than the recorder does.
    let scratch = tempfile::tempdir_in("/dev/shm").unwrap();
    let dir = scratch.path().canonicalize().unwrap();
    let file = dir.join("perf.data");
    let recorder = pmu(&format!("record -e page-faults -c 1 {variant}"))
        .current_dir(&dir)
        .workload("pulse 6000")
        .start();
    if let Moment::AfterFileAppears(_) = moment {
        wait_until("the recording", || file.exists());
    }
    let start = now();
    let (Moment::AfterLaunch(delay) | Moment::AfterFileAppears(delay)) = moment;
    thread::sleep(delay);
    let objects = bpf_objects(recorder.pid());
    let killed = now();
    recorder.signal(Signal::KILL);
    let ended = recorder.finish();
    assert_eq!(ended.status.code(), None, "{ended}");
    processes_in(&dir)
        .iter()
        .for_each(|process| release(process));

    if file.exists() {
        let ours = pmu("script --json -i").arg(&file).succeeds();
        assert!(
            ours.stderr
                .trim_end()
                .contains("did not finish, so its last moments may"),
            "{ours}"
        );
        let samples = ours.records("sample");
        let theirs = perf("script -G -F event -i").arg(&file).succeeds();
        assert_eq!(
            theirs.stdout.matches("page-faults").count(),
            samples.len(),
            "{theirs}"
        );
        let last = samples
            .last()
            .map(|sample| sample["time"].as_u64().unwrap());
        let missing = killed.saturating_sub(last.map_or(start, Duration::from_nanos));
        assert!(
            missing < Duration::from_secs(1),
            "{missing:?} missing: {moment:?} {variant}"
        );
    }
    wait_until("the BPF objects to go", || !objects.iter().any(exists));
    objects.len()
}

/// Killed at any of 100 moments, from its launch on, the recorder leaves a file that we and perf
/// read alike and that lacks less than a second. It leaves nothing in the kernel, and its
/// workload runs on.
#[test]
fn a_killed_recorder_leaves_a_readable_file_and_nothing_else() {
    require_root!();
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut up_to = |micros| Duration::from_micros(random.random_range(0..micros));
    let moments: Vec<_> = (0..MOMENTS)
        .map(|turn| match turn % 5 {
            0 => Moment::AfterLaunch(up_to(300_000)),
            1 => Moment::AfterFileAppears(up_to(20_000)),
            2 => Moment::AfterFileAppears(Duration::from_secs(1) + up_to(500_000)),
            _ => Moment::AfterFileAppears(up_to(1_000_000)),
        })
        .collect();
    let lane = |moments: &[Moment]| -> usize {
        let turns = moments.iter().zip(VARIANTS.iter().cycle());
        turns
            .map(|(&moment, variant)| kill_at(moment, variant))
            .sum()
    };
    let objects: usize = thread::scope(|scope| {
        let lanes = moments.chunks(MOMENTS / AT_ONCE);
        let lanes: Vec<_> = lanes
            .map(|moments| scope.spawn(move || lane(moments)))
            .collect();
        lanes.into_iter().map(|lane| lane.join().unwrap()).sum()
    });
    assert!(
        objects > MOMENTS,
        "the recorders held only {objects} BPF objects"
    );
}
