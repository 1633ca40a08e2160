//! Names that depend on the kernel under test, and Rust's.

use pmu_tests::{Ran, Run, Unprivileged, pmu, require_root, scratch};

/// The lines of one run, printed live and from a recording.
fn live_and_recorded(flags: &str, workload: &str) -> [Ran; 2] {
    let dir = scratch();
    pmu("record")
        .words(flags)
        .current_dir(&dir)
        .workload(workload)
        .succeeds();
    let live = pmu("stream --json")
        .words(flags)
        .workload(workload)
        .succeeds();
    [live, pmu("script --json").current_dir(&dir).succeeds()]
}

/// A stack runs from the kernel's functions through libc into demangled Rust.
#[test]
fn a_stack_crosses_from_the_kernel_into_rust() {
    require_root!();
    for lines in live_and_recorded("-g -e context-switches -c 1", "spin 20 --threads 2 --cpu 0") {
        let crosses = |sample: &serde_json::Value| {
            let stack = sample["stack"].as_array().unwrap();
            let find = |start| {
                stack.iter().position(|frame| {
                    frame["symbol"]
                        .as_str()
                        .is_some_and(|name| name.starts_with(start))
                })
            };
            find("schedule")
                .zip(find("workload::"))
                .is_some_and(|(kernel, user)| {
                    kernel < user && stack[kernel]["dso"] == "[kernel.kallsyms]"
                })
        };
        assert!(
            lines.records("sample").iter().any(crosses),
            "{}",
            lines.stdout
        );
    }
}

/// A tracepoint's sample has the tracepoint's fields.
#[test]
fn a_tracepoint_has_its_fields() {
    require_root!();
    for lines in live_and_recorded("-e sched:sched_process_exec -c 1", "getppid 1") {
        let sample = &lines.records("sample")[0];
        assert_eq!(sample["fields"]["old_pid"], sample["pid"], "{sample}");
        let program = sample["fields"]["filename"].as_str().unwrap();
        assert!(program.ends_with("/workload"), "{sample}");
    }
}

/// The user who recorded through sudo sees the kernel's names afterwards, without any rights.
#[test]
fn sudo_leaves_the_user_the_kernels_names() {
    require_root!();
    let user = Unprivileged::new();
    let cache = user.home().join(".cache");
    pmu("record -g -e context-switches -c 1 -- sleep 0.01")
        .envs([("SUDO_UID", "65534"), ("SUDO_GID", "65534")])
        .env("XDG_CACHE_HOME", &cache)
        .env_remove("PMU_CACHE_MB")
        .current_dir(user.home())
        .succeeds();
    let script = user.pmu("script").env("XDG_CACHE_HOME", &cache).succeeds();
    assert!(script.stdout.contains(" schedule+0x"), "{}", script.stderr);
}
