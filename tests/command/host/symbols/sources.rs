//! Names from elsewhere than a symbol table and plain DWARF.

use pmu_tests::{Ran, Run, require_root};

use super::lab::{FAULTS, Lab, NO_ID, PAGES, assert_faults_in, samples_in};

fn record(lab: &Lab) {
    lab.pmu(FAULTS).words("--call-graph fp -- ./app").succeeds();
}

/// A function without a symbol has a row of its own, at the address where `nm` found it.
#[test]
fn a_stripped_function_has_a_row() {
    require_root!();
    let lab = Lab::new();
    lab.build_app("first", "");
    let address = lab
        .sh("nm app | sed -n 's/^0*\\(.*\\) t first$/\\1/p'; strip app")
        .stdout;
    record(&lab);
    let report = lab.pmu("report").succeeds().stdout;
    let function = format!("[app+0x{}]", address.trim());
    assert!(report.contains(&function), "{report}");
    let folded = lab.pmu("export --format folded").succeeds().stdout;
    let counts = (folded.lines()).filter_map(|line| {
        line.split_once(&format!("{function} "))?
            .1
            .parse::<usize>()
            .ok()
    });
    let count: usize = counts.sum();
    assert!((PAGES..PAGES + 3).contains(&count), "{folded}");
    assert!(samples_in(&lab.script(""), &function).is_empty());
}

/// A string table that was overwritten gives no names, and one line says so.
#[test]
fn a_damaged_string_table_is_named() {
    require_root!();
    for byte in ["000", "377"] {
        let lab = Lab::new();
        lab.build_app("first", "");
        lab.sh(&format!(
            "set -- $(readelf -SW app | sed -n 's/.* \\.strtab *STRTAB//p')
            head -c $((0x$3)) /dev/zero | tr '\\000' '\\{byte}' | dd of=app bs=1 seek=$((0x$2)) conv=notrunc"
        ));
        record(&lab);
        let lines = lab.script("");
        assert!(samples_in(&lines, "first").is_empty());
        assert_eq!(
            lines.stderr.matches(".strtab").count(),
            1,
            "{}",
            lines.stderr
        );
    }
}

/// Symbols that are only in `.gnu_debugdata` are read, and damage to it is named.
#[test]
fn packed_symbols_are_read() {
    require_root!();
    let lab = Lab::new();
    lab.build_app("first", "");
    lab.sh(
        "objcopy --only-keep-debug app mini; strip -g mini; xz mini; strip app
        objcopy --add-section .gnu_debugdata=mini.xz app",
    );
    record(&lab);
    assert_faults_in(&lab.script(""), "first");
    lab.sh("truncate -s 200 mini.xz; objcopy --update-section .gnu_debugdata=mini.xz app; rm -r .cache");
    assert!(lab.script("").stderr.contains(".gnu_debugdata is damaged"));
}

/// A stripped Go program is named from the table that its runtime needs.
#[test]
fn stripped_go_is_named() {
    require_root!();
    let lab = Lab::new();
    lab.sh("go build -ldflags='-s -w' -o app faults.go");
    record(&lab);
    assert_faults_in(&lab.script(""), "main.fill");
}

/// The faults are in `touch`, inlined into `first`, at the line that `addr2line` gives for `whole`.
#[track_caller]
fn assert_inlined(lab: &Lab, lines: &Ran) {
    assert_faults_in(lines, "first");
    let stack = &samples_in(lines, "first")[PAGES - 1]["stack"];
    assert_eq!(
        [&stack[0]["symbol"], &stack[1]["symbol"]],
        ["touch", "first"]
    );
    let sample = &stack[0];
    let theirs = lab
        .sh(&format!(
            "addr2line -e whole {}",
            sample["ip"].as_str().unwrap()
        ))
        .stdout;
    let ours = format!("{}:{}", sample["file"].as_str().unwrap(), sample["line"]);
    assert_eq!(theirs.split_whitespace().next(), Some(&*ours));
    assert_eq!(lines.stderr, "");
}

#[track_caller]
fn assert_not_inlined(lab: &Lab) {
    let lines = lab.script("--inline --lines");
    assert_faults_in(&lines, "first");
    assert_eq!(
        samples_in(&lines, "first")[PAGES - 1]["stack"][0]["symbol"],
        "first"
    );
    assert_eq!(
        lines
            .stderr
            .matches("inlined functions are not shown")
            .count(),
        1
    );
}

/// Split DWARF is read from `.dwo` files and from a package. Without it, no frame is made up.
#[test]
fn split_dwarf_is_read() {
    require_root!();
    for version in [5, 4] {
        let lab = Lab::new();
        lab.build_app("first", "-no-pie");
        lab.sh("mv app whole");
        lab.build_app("first", &format!("-no-pie -gdwarf-{version} -gsplit-dwarf"));
        record(&lab);
        assert_inlined(&lab, &lab.script("--inline --lines"));
        // binutils' `dwp` does not know DWARF 5.
        if version == 4 {
            lab.sh("dwp -e app; rm *.dwo");
            assert_inlined(&lab, &lab.script("--inline --lines"));
        }
        lab.sh("rm -f *.dw?");
        assert_not_inlined(&lab);
    }
}

/// What `dwz` moved to a shared file is read from there. Without it, no frame is made up.
#[test]
fn a_dwz_supplement_is_read() {
    require_root!();
    let lab = Lab::new();
    lab.build_app("first", "-no-pie");
    lab.sh("cp app whole; cp app twin; dwz -m shared.debug -r app twin");
    record(&lab);
    assert_inlined(&lab, &lab.script("--inline --lines"));
    lab.sh("rm shared.debug");
    assert_not_inlined(&lab);
}

/// `--symfs` vouches for a file that has no build id, but not for one that has the wrong one.
#[test]
fn symfs_holds_the_files() {
    require_root!();
    let move_there = "mkdir -p root$PWD; mv app root$PWD";
    for (flags, trusted) in [(NO_ID, true), ("", false)] {
        let lab = Lab::without_cache();
        lab.build_app("first", flags);
        record(&lab);
        lab.sh(move_there);
        assert!(samples_in(&lab.script(""), "first").is_empty());
        assert_faults_in(&lab.script("--symfs root"), "first");
        lab.build_app("second", flags);
        lab.sh(move_there);
        assert_eq!(
            !samples_in(&lab.script("--symfs root"), "second").is_empty(),
            trusted
        );
        assert!(
            lab.pmu("report --symfs nowhere")
                .exits(2)
                .stderr
                .contains("not a folder")
        );
    }
}
