//! Where the kernel keeps something from a profiler, or shifts it, without a word.

use std::process::Stdio;

use pmu_tests::samples::{Sampling, count};
use pmu_tests::{Run, perf, pmu, pmu_path, require_root, scratch, tool, workload};

/// In a time namespace whose clock lags, samples still come out while the command runs.
#[test]
fn a_time_namespace_does_not_stall_the_stream() {
    require_root!();
    let mut stream = tool("unshare", "--time --monotonic=-10 --fork");
    let stream = stream
        .arg(pmu_path())
        .words("stream --json -e faults -c 1 -m 2");
    let summary = stream.workload("pulse 300").succeeds().summary();
    // The ring holds 170, and what is lost while a command starts is another matter.
    assert!(summary["samples"].as_u64() > Some(350), "{summary}");
}

/// Under `-t`, code that another thread loads has its names.
#[test]
fn a_thread_runs_what_its_sibling_mapped() {
    require_root!();
    let script = "import sys, threading
def load():
    sys.stdin.readline()
    import _lzma
loader = threading.Thread(target=load)
loader.start()
print('ready', file=sys.stderr, flush=True)
loader.join()
import _lzma
_lzma.LZMACompressor().compress(bytes(range(256)) * 40000)";
    let mut python = tool("python3", "-c");
    let mut python = python.arg(script).stdin(Stdio::piped()).start();
    python.wait_for("ready");
    let watch = format!("stream --json -e cpu-clock:u -t {}", python.pid());
    let sampling = Sampling::start(&mut pmu(&watch));
    python.send_line("");
    python.finish().exited(0);
    let samples = sampling.stop().records("sample");
    let in_library = |sample: &&serde_json::Value| {
        sample["dso"]
            .as_str()
            .is_some_and(|dso| dso.contains("liblzma"))
    };
    assert!(samples.iter().filter(in_library).count() > 10);
    assert_eq!(count(&samples, "comm", "python3"), samples.len() as u64);
}

/// Through the kernel's ring, a migrating thread's use is in the sample that follows it.
#[test]
fn switch_records_keep_their_place_in_time() {
    require_root!();
    let mut worker = workload("faults 400 --rounds 40 --cpu 0,1 --wait");
    let mut worker = worker.stdin(Stdio::piped()).start();
    worker.wait_for("ready");
    let watch = "stream --json --no-bpf -e page-faults -c 1 --read minor-faults -t";
    let sampling = Sampling::start(pmu(watch).arg(worker.pid().to_string()));
    worker.send_line("");
    worker.finish().exited(0);
    let mut touches = sampling.stop().records("sample");
    touches.retain(|sample| sample["symbol"] == "touch_pages");
    assert_eq!(touches.len(), 400);
    for sample in &touches[1..] {
        assert_eq!(sample["counters"]["minor-faults"]["delta"], 1, "{sample}");
    }
}

/// Where the kernel refuses the programs, every sample comes through its ring, and one line says why.
#[test]
fn refused_programs_leave_the_kernels_ring() {
    require_root!();
    let ran = workload("no-programs")
        .arg(pmu_path())
        .words("stream --json -e page-faults:u -c 1")
        .workload("faults 300")
        .succeeds();
    assert_eq!(count(&ran.records("sample"), "symbol", "touch_pages"), 300);
    let told = Vec::from_iter(ran.stderr.lines().filter(|line| line.contains("BPF")));
    assert!(
        matches!(told[..], [line] if line.contains("cannot load") && line.contains("kernel's slower ring")),
        "{ran}"
    );
}

/// A precise event passes through BPF with its stacks, and the recording keeps its precision.
#[test]
fn a_precise_event_keeps_its_stacks() {
    require_root!();
    let dir = scratch();
    pmu("record -g -e cpu-clock:uP")
        .current_dir(&dir)
        .workload("spin 100")
        .succeeds();
    let samples = pmu("script --json")
        .current_dir(&dir)
        .succeeds()
        .records("sample");
    let is_whole = |sample: &&serde_json::Value| {
        let mut stack = sample["stack"].as_array().into_iter().flatten();
        sample["symbol"] == "spin_here" && stack.any(|frame| frame["symbol"] == "spin_for")
    };
    assert!(samples.iter().filter(is_whole).count() > 20);
    let attr = perf("evlist -v").current_dir(&dir).succeeds();
    assert!(attr.stdout.contains("precise_ip: 3"), "{attr}");
}
