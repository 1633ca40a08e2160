//! Where the kernel keeps something from a profiler, or shifts it, without a word.

use std::process::Stdio;

use pmu_tests::samples::{Sampling, count};
use pmu_tests::{Counted, Run, pmu, pmu_path, require_root, tool, workload, workload_path};

/// A folder whose `./raised` is the workload, setgid to another group.
fn with_setgid_workload() -> tempfile::TempDir {
    // The usual folder for temporary files may be mounted nosuid.
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    tool("install", "-g 65534 -m 2755")
        .args([workload_path(), dir.path().join("raised")])
        .succeeds();
    dir
}

/// A setgid command, or a busy setgid child, makes a count partial.
#[test]
fn counts_that_a_setgid_program_sheds_are_partial() {
    require_root!();
    let dir = with_setgid_workload();
    let direct = ["./raised", "faults", "100"];
    for command in [direct, ["sh", "-c", "./raised spin 600; true"]] {
        let mut stat = pmu("stat -j -e page-faults --");
        let ran = stat.args(command).current_dir(&dir).succeeds();
        let [line] = Counted::lines(&ran);
        assert_eq!(line.text("status"), "partial", "{ran}");
        assert!(line.text("reason").contains("setgid"), "{ran}");
    }
}

/// Sampling names a setgid child once, and no other program.
#[test]
fn a_setgid_program_is_named_as_not_sampled() {
    require_root!();
    let dir = with_setgid_workload();
    let script = "./raised faults 10; sleep 0; ./raised faults 10; true";
    let mut record = pmu("record -e page-faults -- sh -c");
    let ran = record.arg(script).current_dir(&dir).succeeds();
    assert_eq!(ran.stderr.matches("not sampled").count(), 1, "{ran}");
    assert!(ran.stderr.contains("raised and its children"), "{ran}");
}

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
