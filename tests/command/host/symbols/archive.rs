//! `pmu archive`, and reading what it makes.

use pmu_tests::{Run, pmu_path, require_root};

use super::lab::{FAULTS, Lab, NO_ID, PAGES, assert_faults_in};

/// With nothing but the archive, `script` prints what it did where the recording was made.
#[test]
fn an_archive_needs_nothing_else() {
    require_root!();
    let lab = Lab::new();
    lab.build_app("first", NO_ID);
    lab.sh("mv app plain; gcc -O2 -o jit jit.c");
    lab.build_app("second", "-gsplit-dwarf");
    lab.sh("objcopy --only-keep-debug app app.dbg; objcopy --strip-all --add-gnu-debuglink=app.dbg app");
    let run = "./plain; ./app; ./jit & wait; sleep 0.2; rm /tmp/perf-$!.map";
    lab.pmu("record --call-graph fp -e page-faults -c 1 -- sh -c")
        .arg(run)
        .succeeds();
    let before = lab.script("--inline --lines");
    assert_faults_in(&before, "JS:*hot loop");
    assert!(before.stdout.matches(r#""symbol":"touch""#).count() >= 2 * PAGES);
    lab.pmu("archive -o packed").succeeds();
    lab.sh("rm -r plain app app.dbg *.dwo jit .cache perf.data");
    assert!(lab.script("--inline --lines -i packed").stdout == before.stdout);
    let piped = format!(
        "cat packed | {} script --json --inline --lines -i -",
        pmu_path().display()
    );
    assert!(lab.sh(&piped).stdout == before.stdout);
    assert!(lab.sh("tar tf packed").stdout.contains("kallsyms/"));
    lab.pmu("archive -i packed -o again").succeeds();
    assert!(
        lab.pmu("report -i again")
            .succeeds()
            .stdout
            .contains("first")
    );
}

/// Names and links in an archive lead nowhere, and one that is cut or swollen is refused.
#[test]
fn a_hostile_archive_does_no_harm() {
    require_root!();
    let lab = Lab::new();
    lab.build_app("first", "");
    lab.pmu(FAULTS).words("-- ./app").succeeds();
    lab.pmu("archive -o packed").succeeds();
    lab.sh("head -c 5000 packed > cut; tar cf foreign app
        echo x > escaped; ln -s $PWD link; tar rPf packed $PWD/escaped link link/escaped; rm escaped link");
    assert_faults_in(&lab.script("-i packed"), "first");
    assert!(!lab.path("escaped").exists());

    // A frame of blocks that each repeat one byte 128 Ki times.
    let frame = [
        &b"\x28\xb5\x2f\xfd\x00\x58"[..],
        &b"\x02\x00\x10\x00".repeat(1 << 12),
    ]
    .concat();
    std::fs::write(lab.path("perf.data.zst"), frame).unwrap();
    lab.sh("tar cf swollen perf.data.zst");
    for (name, reason) in [
        ("cut", "truncated"),
        ("foreign", "did not make"),
        ("swollen", "grows more"),
    ] {
        let refused = lab.pmu("report -i").arg(name).exits(1);
        assert!(refused.stderr.contains(reason), "{}", refused.stderr);
    }
}
