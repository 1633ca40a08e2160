//! A disk that fills up under the recorder.

use pmu_tests::{Run, perf, pmu, run_on, scratch};
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

/// The recorder says that the disk is full and fails, and both we and perf read what fitted.
fn a_full_disk_leaves_a_readable_recording() {
    let dir = scratch();
    mount(
        "small",
        dir.path(),
        "tmpfs",
        MountFlags::empty(),
        c"size=200k",
    )
    .unwrap();
    let file = dir.path().join("perf.data");
    let recorded = pmu("record -e page-faults -c 1 -g -o")
        .arg(&file)
        .workload("faults 4000")
        .run();
    let ours = pmu("script --json -i").arg(&file).run();
    let theirs = perf("script -G -F event -i").arg(&file).run();
    unmount(dir.path(), UnmountFlags::DETACH).unwrap();

    let recorded = recorded.exited(1);
    assert!(
        recorded.stderr.contains("can be read): No space left"),
        "{recorded}"
    );
    assert!(
        ours.stderr.contains("its recorder did not finish"),
        "{ours}"
    );
    let samples = ours.exited(0).records("sample").len();
    assert!((500..4000).contains(&samples), "{samples}");
    assert_eq!(theirs.exited(0).stdout.lines().count(), samples);
}
run_on!(a_full_disk_leaves_a_readable_recording: plain_6_12);
