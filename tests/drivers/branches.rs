//! Branch stacks, from the script of `workload branches`.

use std::path::Path;

use pmu_tests::guest::{Machine, Setting, hide_kernel_symbols, kernel_series, machine};
use pmu_tests::{Run, Unprivileged, assert_near, perf, pmu, run_on, scratch, workload_path};
use serde_json::{Value, json};

/// Where `branch_leaf` is, counted from `branch_loop`.
const LEAF: u64 = 0x1b;
/// The conditional jump that every other turn takes, and mispredicts.
const SKIP: u64 = 0x9;

/// Two turns of the loop: each branch's source, target, cycles and kind. The one without cycles is
/// on a wrong path.
const SCRIPT: [(u64, u64, u64, &str); 12] = [
    (0, LEAF, 1, "call"),
    (LEAF, 0x5, 2, "ret"),
    (SKIP, 0xc, 30, "cond"),
    (0x13, LEAF, 4, "ind_call"),
    (LEAF, 0x15, 2, "ret"),
    (0x18, 0, 3, "cond"),
    (0, LEAF, 1, "call"),
    (LEAF, 0x5, 2, "ret"),
    (SKIP, 0xc, 0, "cond"),
    (0x13, LEAF, 4, "ind_call"),
    (LEAF, 0x15, 2, "ret"),
    (0x18, 0, 3, "cond"),
];

fn address(value: &Value) -> u64 {
    u64::from_str_radix(&value.as_str().unwrap()[2..], 16).unwrap()
}

/// The script as this machine logs it, newest first, with `branch_loop` at `base`.
fn logged(base: u64, kinds: Option<&[&str]>) -> Vec<Value> {
    let is_amd = machine().is_amd();
    let steps = SCRIPT.into_iter().rev().filter(|&(_, _, cycles, kind)| {
        (is_amd || cycles > 0) && kinds.is_none_or(|kinds| kinds.contains(&kind))
    });
    let branch = |(from, to, cycles, kind)| {
        let [from, to] = [from, to].map(|offset: u64| format!("{:#x}", base + offset));
        let mut branch = json!({"from": from, "to": to, "mispredicted": cycles == 30});
        match cycles {
            0 => branch["wrong_path"] = true.into(),
            _ if !is_amd => branch["cycles"] = json!(cycles),
            _ => {}
        }
        // Architectural LBR tells the kind unasked.
        if kinds.is_some() || matches!(machine(), Machine::Spr | Machine::Alderlake) {
            branch["kind"] = json!(kind);
        }
        branch
    };
    steps.map(branch).collect()
}

/// Each sample in the loop has a full stack, which is a stretch of the script. Gives those samples.
fn assert_scripted(mut samples: Vec<Value>, kinds: Option<&[&str]>) -> Vec<Value> {
    samples.retain(|sample| sample["symbol"] == "branch_loop");
    assert!(samples.len() >= 20, "{samples:?}");
    // The page starts with the script: two words, and one for each step.
    let base = (address(&samples[0]["ip"]) & !0xfff) + 8 * (2 + SCRIPT.len() as u64);
    let script = logged(base, kinds);
    let depth = if machine().is_amd() { 16 } else { 32 };
    for sample in &samples {
        let stretch = |start| script.iter().cycle().skip(start).take(depth);
        let branches = sample["branches"].as_array();
        let fits = |start| branches.is_some_and(|branches| stretch(start).eq(branches));
        assert!((0..script.len()).any(fits), "{sample}\n{script:?}");
    }
    samples
}

fn record(dir: &Path, flags: &str) -> Vec<Value> {
    let mut record = pmu("record -N -c 400000");
    // On one CPU, so that a hybrid machine has one event.
    record
        .words(flags)
        .words("-- taskset -c 2")
        .arg(workload_path());
    record.words("branches 60").current_dir(dir).succeeds();
    let script = pmu("script --json").current_dir(dir).succeeds();
    script.records("sample")
}

/// Through BPF and through the kernel's ring, beside counters and stacks, every branch arrives.
/// perf finds the same ones in the recording.
fn branches_are_those_of_the_script() {
    hide_kernel_symbols();
    // Without BPF, 6.1 reads no counters for a command.
    let in_the_ring = match kernel_series() == (6, 1) {
        true => "--no-bpf",
        false => "--no-bpf --read instructions",
    };
    for flags in ["--read instructions", in_the_ring] {
        let dir = scratch();
        let samples = record(dir.path(), &format!("-b -g {flags}"));
        let ours = samples
            .iter()
            .flat_map(|sample| sample["branches"].as_array())
            .flatten();
        let ours = ours.map(|branch| {
            let [from, to] = ["from", "to"].map(|end| branch[end].as_str().unwrap());
            let prediction = if branch["mispredicted"] == true {
                "M"
            } else {
                "P"
            };
            format!(
                "{from}/{to}/{prediction}/-/-/{}",
                branch["cycles"].as_u64().unwrap_or(0)
            )
        });
        // perf has a line for each counter too, and shows the registers that were still clear.
        let perfs = perf("script -G -F event,brstack")
            .current_dir(&dir)
            .succeeds();
        let lines = perfs
            .stdout
            .lines()
            .filter(|line| !line.contains("instructions"));
        let perfs = (lines.flat_map(str::split_whitespace))
            .filter(|word| word.starts_with("0x") && !word.starts_with("0x0/"))
            .map(|branch| Vec::from_iter(branch.split('/').take(6)).join("/"));
        assert_eq!(Vec::from_iter(ours), Vec::from_iter(perfs));

        for sample in assert_scripted(samples, None) {
            assert_eq!(
                sample["counters"]["instructions"]["delta"].is_u64(),
                flags.contains("--read"),
                "{sample}"
            );
            let stack = sample["stack"].as_array().unwrap();
            assert!(
                stack.iter().any(|frame| frame["symbol"] == "main"),
                "{sample}"
            );
        }
    }
}
run_on!(branches_are_those_of_the_script: zen4_6_1, zen4_6_12, skylake_6_1, spr_6_12);

/// A filter reaches the hardware, and one that it lacks is named.
fn filters_choose_the_branches() {
    hide_kernel_symbols();
    for (filter, kinds) in [
        ("any_call,u", &["call", "ind_call"][..]),
        ("cond", &["cond"]),
    ] {
        let mut stream = pmu("stream --json -e cycles -c 1000000 --branch-filter");
        let ran = (stream
            .arg(format!("{filter},save_type"))
            .workload("branches 60"))
        .succeeds();
        assert_scripted(ran.records("sample"), Some(kinds));
    }
    if machine().is_amd() {
        let refused = pmu("record -j any_call,in_tx -- true").exits(2);
        assert!(
            refused.stderr.contains("branch filter in_tx: the cpu PMU"),
            "{refused}"
        );
    }
}
run_on!(filters_choose_the_branches: zen4_6_12, spr_6_1);

/// `report` and `annotate` find how the loop runs, and leave out what was only speculated.
fn the_loop_is_reported_as_it_runs() {
    hide_kernel_symbols();
    let dir = scratch();
    record(dir.path(), "-b");
    let json = |words| pmu(words).current_dir(&dir).succeeds().json();
    let report = json("report -b --json");
    let event = report["branches"][0]["event"].as_str().unwrap();
    assert!(event.contains("branches"), "{report}");
    // Only the kernel's and its modules' symbols are missing, which the test has hidden.
    let is_hidden = |warning: &Value| warning.as_str().unwrap().starts_with("no symbols for the ");
    let warnings = report["warnings"].as_array().unwrap();
    assert!(warnings.iter().all(is_hidden), "{report}");
    let rows = report["branches"][0]["rows"].as_array().unwrap();
    assert_eq!(rows.len(), 6, "{report}");
    for row in rows {
        let is_skip = row["from"]["symbol"] == "branch_loop" && row["from"]["offset"] == SKIP;
        let (in_eleven, mispredicted) = match is_skip {
            true => (1.0, row["count"].clone()),
            false => (2.0, json!(0)),
        };
        assert_near(
            row["percent"].as_f64().unwrap(),
            100.0 * in_eleven / 11.0,
            0.1,
        );
        assert_eq!(row["mispredicted"], mispredicted);
        assert_eq!(row["cycles"].is_null(), machine().is_amd());
    }
    let annotated = json("annotate branch_loop --json");
    let instructions = annotated["instructions"].as_array().unwrap().iter();
    let taken = instructions.filter_map(|each| each["branch"]["taken_percent"].as_f64());
    let [skip, again] = Vec::from_iter(taken)[..] else {
        panic!("{annotated}");
    };
    assert_near(skip, 50.0, 0.1);
    assert_eq!(again, 100.0);
}
run_on!(the_loop_is_reported_as_it_runs: zen4_6_1, alderlake_6_12);

/// An event that can have no branch stacks is named. Without rights, those of user code remain.
fn what_has_no_branch_stacks_is_named() {
    hide_kernel_symbols();
    for (events, cause) in [
        ("cycles:p", "sampled by IBS"),
        ("cpu-clock", "a core's PMU"),
    ] {
        let refused = pmu("stream -b -e").arg(events).words("-- true").exits(2);
        assert!(refused.stderr.contains(cause), "{refused}");
    }
    let _allowed = Setting::sysctl("kernel.perf_event_paranoid", "2");
    let user = Unprivileged::new();
    let words = "stream --json -b -c 1000000 -e cycles,major-faults -- ./workload branches 60";
    let ran = user.pmu(words).succeeds();
    assert!(
        ran.stderr
            .contains("major-faults:u: only the events of a core's PMU"),
        "{ran}"
    );
    assert_scripted(ran.records("sample"), None);
    let refused = user.pmu("record -j any,k -- true").exits(2);
    assert!(
        refused.stderr.contains("branch filter k: branches outside"),
        "{refused}"
    );
}
run_on!(what_has_no_branch_stacks_is_named: zen4_6_12);

/// A CPU without branch records is told which have them.
fn zen3_is_refused_by_name() {
    let refused = pmu("record -b -- true").exits(2);
    assert!(
        refused.stderr.contains("this CPU has no LbrExtV2"),
        "{refused}"
    );
}
run_on!(zen3_is_refused_by_name: zen3_6_1);
