//! Plain `-g` on real programs, none of which was built for it.

use std::fs;
use std::path::Path;

use pmu_tests::stacks::{Stacks, is_whole};
use pmu_tests::{Run, require_root, skip, tool};

use super::lab::Lab;

/// A lab that also has this program, built by `build`.
macro_rules! lab_with {
    ($source:literal, $build:expr) => {{
        let lab = $crate::host::symbols::lab::Lab::new();
        std::fs::write(
            lab.path($source),
            include_str!(concat!("programs/", $source)),
        )
        .unwrap();
        lab.sh($build);
        lab
    }};
}
pub(super) use lab_with;

fn record(lab: &Lab, flags: &str, script: &str) -> Stacks {
    let mut record = lab.pmu("record --verbose");
    let ran = record
        .words(flags)
        .words("-- sh -ec")
        .arg(script)
        .succeeds();
    print!("{}", ran.stderr);
    Stacks::of(&mut lab.pmu(""))
}

/// Whether the stack is whole, and passes through all of these in turn.
fn through(frames: &[&str]) -> impl Fn(&str) -> bool {
    move |stack| {
        let after = |rest, frame| Some(str::split_once(rest, frame)?.1);
        is_whole(stack) && frames.iter().copied().try_fold(stack, after).is_some()
    }
}

/// 300 frames below one of 40 KB, with and without BPF, in a small file that perf reads too.
#[test]
fn a_deep_program() {
    require_root!();
    let lab = lab_with!("deep.c", "gcc -O2 -o deep deep.c");
    let descent = format!(";main;under_large_frame;{}", "descend;".repeat(300));
    for flags in [
        "-g --no-bpf -F 1000",
        "--call-graph dwarf -F 1000",
        "-g -F 1000",
    ] {
        let stacks = record(&lab, flags, "exec ./deep");
        stacks.assert_nearly_all(500, through(&[";_start;", &descent]));
        let bytes = fs::metadata(lab.path("perf.data")).unwrap().len();
        assert!(bytes / stacks.count(|_| true) < 3000, "{bytes} bytes");
    }
    let theirs = lab
        .perf("script -F ip,sym --max-stack 1024")
        .succeeds()
        .stdout;
    let ours = Stacks::of(&mut lab.pmu("")).count(through(&[";main;"]));
    assert_eq!(theirs.matches(" main\n").count() as u64, ours);
}

/// Processes that end before any table could be loaded for them.
#[test]
fn a_hundred_brief_processes() {
    require_root!();
    let lab = lab_with!("brief.c", "gcc -O2 -o brief brief.c -lm");
    for flags in ["-g", "-g --no-bpf"] {
        let stacks = record(&lab, flags, "for turn in $(seq 100); do ./brief; done");
        stacks.assert_nearly_all(500, is_whole);
        assert!(stacks.count(through(&[";_start;", ";main;work;"])) > 250);
    }
}

#[test]
fn a_compiler() {
    require_root!();
    let lab = Lab::new();
    let source = "#include <map>\n#include <string>\nint f(std::map<std::string, int> m) { return m[\"\"]; }";
    fs::write(lab.path("map.cpp"), source).unwrap();
    let stacks = record(&lab, "-g", "g++ -O2 -c map.cpp");
    stacks.assert_nearly_all(300, is_whole);
    assert!(stacks.count(through(&[";main;toplev::main;"])) * 2 > stacks.count(|_| true));
}

#[test]
fn debians_python() {
    require_root!();
    let stacks = record(
        &lab_with!("parse.py", ""),
        "-g",
        "exec /usr/bin/python3 parse.py",
    );
    stacks.assert_nearly_all(1000, is_whole);
    assert!(stacks.count(through(&[";Py_BytesMain;", ";_PyEval_EvalFrameDefault;"])) > 1000);
}

/// Its trampolines have neither a table nor a frame pointer.
#[test]
fn python_with_its_own_frames() {
    require_root!();
    if !tool("sh", "-c")
        .arg("command -v conda-python3.12")
        .run()
        .status
        .success()
    {
        return skip("Python 3.12 comes from conda-forge, which takes micromamba");
    }
    let script = "echo $$ >pid; exec conda-python3.12 -X perf parse.py";
    let lab = lab_with!("parse.py", "");
    let stacks = record(&lab, "--call-graph dwarf", script);
    lab.sh("rm /tmp/perf-$(cat pid).map");
    stacks.assert_nearly_all(1000, is_whole);
    let in_script = stacks.count(through(&[";Py_BytesMain;", ";py::top:", ";py::parse:"]));
    assert!(in_script * 2 > stacks.count(|_| true), "{in_script}");
}

#[test]
fn node() {
    require_root!();
    let stacks = record(&lab_with!("parse.js", ""), "-g", "exec node parse.js");
    stacks.assert_nearly_all(1000, is_whole);
    assert!(stacks.count(through(&[";node::Start;", ";v8::Function::Call;"])) > 1000);
}

#[test]
fn threaded_rust() {
    require_root!();
    // The lab is another home, in which rustup would find no compiler.
    let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
    let lab = lab_with!(
        "threads.rs",
        &format!("'{}' -O threads.rs", rustc.display())
    );
    let stacks = record(&lab, "-g", "exec ./threads");
    stacks.assert_nearly_all(300, is_whole);
    assert!(stacks.count(through(&["::thread_start;", ";threads::work;"])) > 300);
}

/// Stripped, so that only Go's own table is left.
#[test]
fn go() {
    require_root!();
    let build = "go build -ldflags='-s -w' collect.go";
    let stacks = record(&lab_with!("collect.go", build), "-g", "exec ./collect");
    stacks.assert_nearly_all(300, is_whole);
    let sorting = stacks.count(|stack| stack.contains(";sort.Sort;"));
    assert!(sorting > 0);
    let in_work = stacks.count(through(&[";runtime.goexit;", ";main.work;", "sort.Sort;"]));
    assert!(in_work * 100 >= sorting * 99, "{in_work} of {sorting}");
}
