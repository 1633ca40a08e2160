//! `pmu calls` on compiled programs of many shapes. Each runs as it does without it.

use std::path::Path;

use pmu_tests::calls::{assert_calls, assert_each_has, function};
use pmu_tests::{Ran, Run, Unprivileged, pmu, require_root, scratch, tool};
use tempfile::TempDir;

/// A folder with the program `./a`.
struct Built(TempDir);

impl Built {
    /// `compiler` is a command to which the source is added.
    fn new(compiler: &str, source: &str) -> Self {
        let built = Self(scratch());
        built.compile(compiler, source);
        built
    }

    fn shapes() -> Self {
        Self::new("gcc -O2 -g -pthread -o a", "shapes.c")
    }

    fn compile(&self, compiler: &str, source: &str) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("command/host/calls/programs");
        let (program, words) = compiler.split_once(' ').unwrap();
        let mut compiler = tool(program, words);
        compiler
            .arg(folder.join(source))
            .current_dir(&self.0)
            .succeeds();
    }

    /// Measures `./a` with these arguments, and checks that it prints what it prints alone.
    #[track_caller]
    fn measure(&self, flags: &str, arguments: &str) -> Ran {
        let alone = tool("./a", arguments).current_dir(&self.0).succeeds();
        let ran = pmu(&format!("calls --json {flags} -- ./a {arguments}"))
            .current_dir(&self.0)
            .succeeds();
        assert_eq!(ran.stderr, alone.stdout, "{ran}");
        ran
    }
}

/// The kernel's own page fault for its first single step is no part of a call.
#[test]
fn three_faults_a_call_are_6000() {
    require_root!();
    let built = Built::shapes();
    for threads in [1, 8] {
        let ran = built.measure(
            "-f three_faults -e page-faults",
            &format!("faults {threads}"),
        );
        assert_calls(&ran, "three_faults", 2000, 0);
        assert!(
            assert_each_has(&ran, "three_faults", "page-faults", 3) <= 20,
            "{ran}"
        );
    }
}

/// The sleep is a tail call into the C library. A busy host can only wake it late.
#[test]
fn a_sleep_of_20_ms_has_its_median_there() {
    require_root!();
    let nap = function(&Built::shapes().measure("-f nap", "naps"), "nap");
    let time = |key: &str| nap["time_ns"][key].as_u64().unwrap();
    assert!((19_990_000..22_000_000).contains(&time("min")), "{nap}");
    assert!((19_990_000..30_000_000).contains(&time("p50")), "{nap}");
    assert!(
        time("total") >= 15 * time("min") && nap["too_short"].is_null(),
        "{nap}"
    );
}

/// Every call is counted once, however it begins and ends, with symbols or with only some.
#[test]
fn every_shape_of_function_is_counted() {
    require_root!();
    let built = Built::shapes();
    let known = [
        ("recurse", 300, 0),
        ("tail_calls", 100, 0),
        ("three_faults", 100, 0),
        ("even", 300, 0),
        ("odd", 200, 0),
        ("through_pointer", 100, 0),
        ("empty", 200, 0),
        ("loops", 100, 0),
        ("vector", 100, 0),
        ("has_cold_part", 100, 0),
        ("has_table", 100, 0),
        ("jumps_out", 100, 25),
        ("ends_thread", 3, 3),
    ];
    let names = known.map(|(name, ..)| name).join(",");
    for flags in ["", "-fcf-protection -fno-plt -fno-omit-frame-pointer"] {
        built.compile(&format!("gcc -O2 -pthread -o a {flags}"), "shapes.c");
        let ran = built.measure(&format!("-f {names} -e page-faults"), "flow");
        for (name, calls, unfinished) in known {
            assert_calls(&ran, name, calls, unfinished);
        }
        assert_each_has(&ran, "tail_calls", "page-faults", 3);
        // Ten times 30 calls inside each other, each with one fault of its own.
        let faults = &function(&ran, "recurse")["counters"]["page-faults"];
        assert!(
            faults["uncounted"].is_u64()
                || (300..=302).contains(&faults["total"].as_u64().unwrap()),
            "{ran}"
        );
        assert_eq!(function(&ran, "through_pointer")["untimed"], 100, "{ran}");
        let empty = function(&ran, "empty");
        assert!(
            empty["too_short"] == true && empty["time_ns"]["below"]["p50"].is_u64(),
            "{ran}"
        );
        assert!(function(&ran, "has_table")["untimed"].is_null(), "{ran}");
    }
}

/// The return of a function that is called by itself does not end a call that could have jumped to it.
#[test]
fn a_shared_return_ends_only_the_calls_that_reach_it() {
    require_root!();
    let ran = Built::shapes().measure("-f handler", "handlers");
    assert_calls(&ran, "handler", 10, 0);
    assert_eq!(function(&ran, "handler")["untimed"], 7, "{ran}");
}

/// More calls are left open by threads that end than BPF has room for.
#[test]
fn the_dead_take_no_room() {
    require_root!();
    let ran = Built::shapes().measure("-f descend,empty", "abandon");
    assert_calls(&ran, "descend", 1500 * 201, 1500 * 201);
    assert_calls(&ran, "empty", 100, 0);
    assert!(function(&ran, "empty")["untimed"].is_null(), "{ran}");
}

#[test]
fn cpp_throws_through_probed_functions() {
    require_root!();
    let ran = Built::new("g++ -O2 -o a", "throws.cpp").measure("-f db::*", "");
    for (name, unfinished) in [("db::query", 0), ("db::scan", 25), ("db::parse", 25)] {
        assert_calls(&ran, name, 100, unfinished);
    }
}

#[test]
fn rust_panics_through_a_probed_function() {
    require_root!();
    let ran = Built::new("rustc -O -o a", "panics.rs").measure("-f panics::parse", "");
    assert_calls(&ran, "panics::parse", 100, 25);
}

/// Stacks move, and a goroutine has its own counts wherever it runs. The program is stripped.
#[test]
fn goroutines_are_followed() {
    require_root!();
    const GETPPID: &str = "syscalls:sys_enter_getppid";
    let built = Built::new("go build -ldflags=-s -o a", "goroutines.go");
    let ran = built.measure(&format!("-f main.deep,main.yields -e {GETPPID}"), "");
    assert_calls(&ran, "main.deep", 1600, 0);
    assert_calls(&ran, "main.yields", 400, 0);
    assert!(
        assert_each_has(&ran, "main.yields", GETPPID, 2) <= 40,
        "{ran}"
    );
}

/// A library that is opened later is probed from its first call, and the C library by an alias.
#[test]
fn libraries_are_probed() {
    require_root!();
    let built = Built::shapes();
    built.compile("gcc -O2 -shared -fPIC -DPLUGIN -o plugin.so", "shapes.c");
    assert_calls(&built.measure("-f in_plugin", "plugin"), "in_plugin", 50, 0);
    std::fs::rename(
        built.0.path().join("plugin.so"),
        built.0.path().join("other"),
    )
    .unwrap();
    let ran = built.measure("-f in_plugin -x other", "plugin ./other");
    assert_calls(&ran, "in_plugin", 50, 0);
    assert_calls(
        &built.measure("-f USLEEP -x libc.so.6", "naps"),
        "usleep",
        15,
        0,
    );
}

/// Each refusal names the function and the cause, and the command does not run.
#[test]
fn what_cannot_be_measured_is_refused() {
    require_root!();
    let built = Built::shapes();
    for (flags, cause) in [
        (
            "-f always_inlined",
            "always_inlined: it was inlined everywhere",
        ),
        ("-f *", "at most 1000 can be probed"),
        (
            "-f has_data",
            "has_data in a: it has data among its instructions",
        ),
        ("-f three_fault", "did you mean three_faults?"),
        ("-f ,", "it names no function"),
        ("-f empty -x missing.so", "-x missing.so: No such file"),
        ("-f empty -C 0", "give a command, -p or -t"),
    ] {
        let ran = pmu(&format!("calls {flags} -- ./a flow"))
            .current_dir(&built.0)
            .exits(2);
        assert!(ran.stderr.contains(cause) && ran.stdout.is_empty(), "{ran}");
    }
    let ran = Unprivileged::new()
        .pmu("calls -f touch_pages -- ./workload faults 1")
        .exits(2);
    assert!(ran.stderr.contains("run pmu with sudo"), "{ran}");
}
