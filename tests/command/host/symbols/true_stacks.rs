//! No stack has a frame that was not there, and one that ends early says so.

use pmu_tests::stacks::{Stacks, deep_path, finished_in_bpf, is_whole};
use pmu_tests::{Run, require_root};
use serde_json::Value;

use super::lab::{FAULTS, Lab, samples_in};
use super::whole_stacks::lab_with;

fn frames(sample: &Value) -> &[Value] {
    sample["stack"].as_array().unwrap()
}

/// On 300 seeded paths, BPF's frames are the ones that the program took, and equal the frames
/// that come from a full copy.
#[test]
fn bpf_and_a_copy_give_the_same_frames() {
    require_root!();
    let lab = lab_with!("seeded.c", "gcc -O2 -o seeded seeded.c");
    let [by_bpf, by_copy] = ["-g", "--call-graph dwarf,65528"].map(|flags| {
        let mut record = lab.pmu(FAULTS);
        let ran = record
            .words(flags)
            .words("--verbose -- ./seeded")
            .succeeds();
        assert!(flags != "-g" || finished_in_bpf(&ran) > 100, "{ran}");
        let samples = samples_in(&lab.script("--no-inline"), "leaf");
        assert_eq!(samples.len(), 300);
        let stacks = samples
            .iter()
            .zip(ran.stdout.lines())
            .map(|(sample, path)| {
                let names = frames(sample)
                    .iter()
                    .rev()
                    .filter_map(|frame| frame["symbol"].as_str());
                let kinds = "plain large sized aligned clobbers sorts raises realigned";
                let taken = names.filter(|name| kinds.split(' ').any(|kind| kind == *name));
                assert!(taken.eq(path.split_whitespace()), "{path}: {sample}");
                assert_eq!(frames(sample).last().unwrap()["symbol"], "_start");
                assert_eq!(sample.get("truncated"), None);
                let place = |frame: &Value| {
                    // Libraries move by whole pages from run to run.
                    let ip = frame["ip"].as_str().unwrap();
                    (
                        frame["dso"].clone(),
                        frame["symbol"].clone(),
                        ip[ip.len() - 3..].to_owned(),
                    )
                };
                frames(sample).iter().map(place).collect::<Vec<_>>()
            });
        stacks.collect::<Vec<_>>()
    });
    assert_eq!(by_bpf, by_copy);
}

/// When one library takes another's addresses, no frame is found by the old one's rules.
#[test]
fn replaced_code_gives_no_false_frames() {
    require_root!();
    let lab = lab_with!(
        "plugin.c",
        "gcc -O2 -shared -fPIC -DROOM=200 -o small.so plugin.c
         gcc -O2 -shared -fPIC -DROOM=900 -o large.so plugin.c
         gcc -O2 -o host plugin.c"
    );
    lab.pmu(FAULTS).words("-g -- ./host").succeeds();
    let samples = samples_in(&lab.script(""), "fault");
    assert_eq!(samples.len(), 400);
    let mut whole = 0;
    for sample in &samples {
        let names: Vec<_> = frames(sample)
            .iter()
            .map(|frame| &frame["symbol"])
            .collect();
        if let Some(cause) = sample.get("truncated") {
            assert_eq!(
                (cause.as_str(), names.len()),
                (Some("remapped"), 1),
                "{sample}"
            );
        } else {
            assert_eq!(names[..3], ["fault", "plugin", "main"], "{sample}");
            whole += 1;
        }
    }
    // Only the first replacement finds BPF unwarned.
    assert!(whole >= 300, "{whole}");
}

/// Every sample in `function` is truncated by `cause`, and the report gives their share.
fn assert_truncated(lab: &Lab, function: &str, cause: &str) -> Vec<Value> {
    let samples = samples_in(&lab.script("--no-inline"), function);
    assert!(!samples.is_empty());
    for sample in &samples {
        assert_eq!(sample["truncated"], cause, "{sample}");
    }
    let stacks = Stacks::of(&mut lab.pmu(""));
    let leaf = format!(";{function};");
    assert_eq!(
        stacks.count(|stack| stack.ends_with(&leaf) && is_whole(stack)),
        0
    );
    let share =
        100.0 * stacks.count(|stack| !is_whole(stack)) as f64 / stacks.count(|_| true) as f64;
    let report = lab.pmu("report").succeeds();
    let said = format!("({share:.2}%) are under [truncated]");
    assert!(report.stdout.contains(&said), "{said}: {report}");
    samples
}

#[test]
fn a_stack_of_too_many_frames_is_marked() {
    require_root!();
    let lab = Lab::new();
    let mut record = lab.pmu(FAULTS);
    record
        .words("-g --")
        .arg(deep_path())
        .words("50 1500 signal")
        .succeeds();
    for sample in assert_truncated(&lab, "fault_in_handler", "depth") {
        assert_eq!(frames(&sample).len(), 1024);
    }
}

/// A bare walk through code without frame pointers, and a copy that is too short, by either tool.
#[test]
fn short_walks_and_copies_are_marked() {
    require_root!();
    let lab = lab_with!("deep.c", "gcc -O2 -o deep deep.c");
    for (method, cause) in [("fp", "frame_pointer"), ("dwarf,1024", "copy")] {
        let flags = format!("record -e cpu-clock:u -F 200 --call-graph {method}");
        lab.pmu(&flags).words("-- ./deep").succeeds();
        assert_truncated(&lab, "compare", cause);
        lab.perf(&flags)
            .words("--no-bpf-event -N -- ./deep")
            .succeeds();
        assert_truncated(&lab, "compare", cause);
    }
}

/// A burst of events in the kernel's ring loses no sample to the copies of their stacks.
#[test]
fn copies_never_cost_a_burst_its_samples() {
    require_root!();
    let lab = Lab::new();
    let mut record = lab.pmu("record -g -e syscalls:sys_enter_getppid");
    let ran = record.workload("getppid 5000").succeeds();
    let stacks = Stacks::of(&mut lab.pmu(""));
    assert_eq!(
        stacks.count(|stack| stack.contains(";call_getppid;")),
        5000,
        "{ran}"
    );
    assert!(stacks.count(|stack| stack.contains(";_start;")) > 0);
}
