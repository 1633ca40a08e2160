//! The text of `script`, against that of perf 6.12.

use pmu_tests::{Run, new_perf, pmu, require_root, scratch};

use super::{build_app, without_versions};

/// On the same recording, the program's samples are the same to the byte, with each choice of fields.
#[test]
fn lines_are_perfs() {
    require_root!();
    let dir = scratch();
    build_app(dir.path());
    let record = |words| {
        pmu("record -c 50 --sample-cpu")
            .words(words)
            .current_dir(&dir)
            .succeeds()
    };
    record("-e faults:u -g -o stacks ./app");
    record("-e faults:u,minor-faults:u -o flat ./app");
    record("-e faults:u -d -o data ./app");
    for flags in [
        "-i stacks",
        "-i flat",
        "-i stacks -G --ns",
        "-i stacks --no-demangle --max-stack 2",
        "-i stacks -F comm,pid,tid,cpu,time,event,ip,sym,dso",
        "-i stacks -F +pid,-period --force",
        "-i flat -F pid,misc,period,ip",
        "-i flat -F sw:time,event --reltime",
        "-i flat -F time --deltatime",
        "-i flat -F ip,sym,srcline",
        "-i flat -F ip,srcline --full-source-path",
        "-i data -F addr,ip",
    ] {
        let only_leaf = "-S work::leaf,_ZN4work4leafE";
        let [ours, perfs] = [pmu("script"), new_perf("script")].map(|mut script| {
            let script = script.words(flags).words(only_leaf).current_dir(&dir);
            script.succeeds().stdout
        });
        assert!(perfs.lines().count() >= 12, "{flags}: {perfs}");
        assert_eq!(ours, without_versions(&perfs), "{flags}");
    }
}

/// Records of threads and mappings have perf's lines, and only on request.
#[test]
fn side_band_records_are_perfs() {
    require_root!();
    let dir = scratch();
    build_app(dir.path());
    let here = |mut command: std::process::Command| command.current_dir(&dir).succeeds().stdout;
    here(pmu("record -n -R ./app child"));
    assert_eq!(here(pmu("script")), "");
    let words = "script --show-task-events --show-mmap-events";
    let [ours, perfs] = [here(pmu(words)), here(new_perf(words))].map(|text| {
        let records = text
            .lines()
            .filter_map(|line| line.split_once("PERF_RECORD_"));
        Vec::from_iter(records.map(|(_, record)| record.to_owned()))
    });
    for kind in ["COMM exec: app", "MMAP2", "FORK", "EXIT"] {
        assert!(ours.iter().any(|it| it.starts_with(kind)), "{ours:?}");
    }
    let is_ours = |record: &&String| !record.contains("kallsyms");
    assert!(
        ours.iter().filter(is_ours).eq(perfs.iter().filter(is_ours)),
        "{ours:#?} {perfs:#?}"
    );
}

/// A field that was not recorded, or that pmu lacks, is refused rather than left out.
#[test]
fn a_missing_field_is_refused() {
    require_root!();
    let dir = scratch();
    pmu("record -e faults -c 1 true")
        .current_dir(&dir)
        .succeeds();
    for (fields, told) in [
        ("ip,addr", "record with -d"),
        ("+brstack", "-b"),
        ("insn", "--json"),
    ] {
        let ran = pmu("script -F").arg(fields).current_dir(&dir).exits(2);
        assert!(ran.stdout.is_empty() && ran.stderr.contains(told), "{ran}");
    }
}
