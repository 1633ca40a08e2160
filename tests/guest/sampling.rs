//! Sampling the whole machine, while CPUs come and go.

use std::time::Duration;

use pmu_tests::guest::{
    GETPPID, Setting, arrive_and_cycle, call_on, call_on_arrival, offline, online_cpus, read,
    set_online, suspend, write,
};
use pmu_tests::samples::{Sampling, count, used_by_thread};
use pmu_tests::{Run, Signal, Unprivileged, now, perf, pmu, run_on, scratch, wait_until, workload};
use proptest::prelude::RngExt as _;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::Value;

const CALLS: u64 = 50;

fn number(record: &Value, key: &str) -> u64 {
    record[key]
        .as_u64()
        .unwrap_or_else(|| panic!("no {key} in {record}"))
}

fn every_call(flags: &str) -> Sampling {
    Sampling::start(&mut pmu(&format!("stream --json -a -e {GETPPID} {flags}")))
}

/// The samples of this process's threads: the shell under pmu makes a call of its own.
fn ours(ran: &pmu_tests::Ran) -> Vec<Value> {
    let mut samples = ran.records("sample");
    samples.retain(|sample| sample["pid"] == std::process::id());
    samples
}

/// With no target, `record` watches the machine until Ctrl-C.
fn the_machine_is_recorded_until_interrupted() {
    let dir = scratch();
    let recorder = pmu("record").current_dir(&dir).start();
    wait_until("the recording", || dir.path().join("perf.data").exists());
    workload("spin 300").succeeds();
    let ran = recorder.interrupt().exited(0);
    assert!(ran.stderr.contains("cpu-clock is sampled instead"), "{ran}");
    assert!(
        pmu("script")
            .current_dir(&dir)
            .succeeds()
            .stdout
            .contains("spin_here")
    );
    assert!(
        perf("script")
            .current_dir(&dir)
            .succeeds()
            .stdout
            .contains("spin_here")
    );
}
run_on!(the_machine_is_recorded_until_interrupted: plain_6_1);

/// `-C` and `-G` keep exactly their own, and a counter is charged by thread with either.
#[test]
fn cpus_and_cgroups_are_kept_apart() {
    write("/sys/fs/cgroup/cgroup.subtree_control", "+pids");
    std::fs::create_dir("/sys/fs/cgroup/sampled").unwrap();
    let watch = |flags| {
        Sampling::start(&mut pmu(&format!(
            "stream --json -e page-faults:u -c 1 --read minor-faults {flags}"
        )))
    };
    let (by_cpu, by_cgroup) = (watch("-C 2"), watch("-G sampled"));
    workload("faults 100 --cpu 2").succeeds();
    write("/sys/fs/cgroup/sampled/cgroup.procs", "0");
    workload("faults 70 --cpu 1").succeeds();
    write("/sys/fs/cgroup/cgroup.procs", "0");
    let touches = [by_cpu, by_cgroup]
        .map(|sampling| count(&sampling.stop().records("sample"), "symbol", "touch_pages"));
    std::fs::remove_dir("/sys/fs/cgroup/sampled").unwrap();
    assert_eq!(touches, [100, 70]);
}

/// With the hold, a CPU that arrives late and cycles 200 times gives every sample and no gap.
fn the_hold_keeps_every_sample_over_200_cycles() {
    set_online(3, false);
    let dir = scratch();
    let sampling = Sampling::start(
        pmu(&format!("record -a -e {GETPPID} --hotplug-hold 1000")).current_dir(&dir),
    );
    arrive_and_cycle(3, 200, CALLS);
    sampling.stop();
    let ran = pmu("script --json").current_dir(&dir).succeeds();
    assert_eq!(ours(&ran).len() as u64, 201 * CALLS);
    assert_eq!(ran.summary()["gap_ns"], 0);
    assert_eq!(count(&ran.records("cpu"), "state", "online"), 201);
}
run_on!(the_hold_keeps_every_sample_over_200_cycles: plain_6_12);

/// Without the hold, with BPF or without, each call is sampled or falls inside a reported gap.
#[test]
fn missed_calls_fall_inside_gaps() {
    set_online(3, false);
    let watchers = ["", "--no-bpf"].map(every_call);
    let mut bursts = arrive_and_cycle(3, 25, CALLS);
    // A stopped recorder misses whole cycles, and must say so afterwards.
    watchers
        .iter()
        .for_each(|watcher| watcher.0.signal(Signal::STOP));
    set_online(3, false);
    bursts.extend(arrive_and_cycle(3, 2, CALLS));
    watchers
        .iter()
        .for_each(|watcher| watcher.0.signal(Signal::CONT));
    for ran in watchers.map(Sampling::stop) {
        let (samples, gaps) = (ours(&ran), ran.records("gap"));
        assert!(samples.len() < bursts.len() * CALLS as usize && ran.summary()["gap_ns"] != 0);
        for burst in &bursts {
            let times = samples.iter().map(|sample| number(sample, "time"));
            let seen: Vec<u64> = times
                .filter(|time| (burst.start..=burst.end).contains(time))
                .collect();
            // Samples resume once, so the missed calls came before the first that was seen.
            let covers = |gap: &Value| {
                number(gap, "start") <= burst.start
                    && number(gap, "end")
                        >= if seen.is_empty() {
                            burst.last
                        } else {
                            burst.start
                        }
            };
            assert!(
                seen.len() as u64 == CALLS || gaps.iter().any(covers),
                "{burst:?} has {seen:?}, with gaps {gaps:?}"
            );
        }
    }
}

/// A hold ends at its deadline though the tool is stopped, and the gap starts there.
#[test]
fn a_hold_always_ends() {
    let sampling = every_call("--hotplug-hold 50");
    sampling.0.signal(Signal::STOP);
    set_online(3, false);
    let burst = call_on_arrival(3, CALLS, || set_online(3, true));
    sampling.0.signal(Signal::CONT);
    let ran = sampling.stop();
    let ([gap], [.., arrival]) = (&ran.records("gap")[..], &ran.records("cpu")[..]) else {
        panic!("{ran}")
    };
    assert_eq!(number(gap, "start") - number(arrival, "time"), 50_000_000);
    assert!(
        number(gap, "start") <= burst.start && burst.end <= number(gap, "end"),
        "{ran}"
    );
}

/// A hold ends when the tool dies. A stall can outlast a hold, so one quick arrival is the proof.
#[test]
fn a_hold_dies_with_the_tool() {
    let hold = Duration::from_secs(1);
    let arrival = || {
        let sampling = every_call("--hotplug-hold 1000");
        sampling.0.signal(Signal::STOP);
        set_online(3, false);
        let arriving = std::thread::spawn(|| set_online(3, true));
        let state = || {
            read("/sys/devices/system/cpu/cpu3/hotplug/state")
                .parse::<u32>()
                .unwrap()
        };
        let steps = read("/sys/devices/system/cpu/hotplug/states");
        let step = steps
            .lines()
            .find_map(|line| line.strip_suffix(": perf:online"));
        let held_at = step.unwrap().trim().parse().unwrap();
        let mut not_yet_held = now();
        wait_until("the hold", || {
            let time = now();
            let is_held = state() >= held_at;
            if !is_held {
                not_yet_held = time;
            }
            is_held
        });
        sampling.0.signal(Signal::KILL);
        arriving.join().unwrap();
        now() - not_yet_held
    };
    assert!((0..5).any(|_| arrival() < hold));
}

/// A group starts through its leader, though only a member samples.
#[test]
fn a_member_samples_behind_an_idle_leader() {
    let group = "-e {dummy,page-faults/period=1/}:u";
    for flags in ["-a", "-a --no-bpf", "", "--no-bpf"] {
        let ran = pmu(&format!("stream --json {flags} {group}"))
            .workload("faults 200")
            .succeeds();
        assert_eq!(
            count(&ran.records("sample"), "symbol", "touch_pages"),
            200,
            "{flags}"
        );
    }
}

/// Suspend is never held, and sampling goes on afterwards on every CPU.
#[test]
fn sampling_resumes_after_suspend() {
    let mut sampling = every_call("--hotplug-hold 1000");
    suspend();
    sampling.0.wait_for(r#""type":"gap","cpu":3"#);
    online_cpus()
        .into_iter()
        .for_each(|cpu| _ = call_on(cpu, CALLS));
    let ran = sampling.stop();
    assert_eq!(
        [0, 1, 2, 3].map(|cpu| count(&ours(&ran), "cpu", cpu)),
        [CALLS; 4]
    );
    let arrivals = ran.records("cpu");
    for gap in ran.records("gap") {
        assert!(
            arrivals
                .iter()
                .any(|arrival| arrival["time"] == gap["start"]),
            "a CPU was held: {gap}"
        );
    }
}

/// A command is sampled in full, with its symbols, on a CPU that came online after it started.
#[test]
fn a_command_is_followed_onto_a_late_cpu() {
    let _allowed = Setting::sysctl("kernel.perf_event_paranoid", "2");
    let user = Unprivileged::new();
    let _absent = offline(3);
    let words = "stream --json -e page-faults:u -c 1 -- sh -c";
    let script = format!(
        "echo ready >&2; read go; exec taskset -c 3 {}/workload faults 1000",
        user.home().display()
    );
    let mut streams = [pmu(words), user.pmu(words)].map(|mut stream| {
        stream
            .arg(&script)
            .stdin(std::process::Stdio::piped())
            .start()
    });
    streams
        .iter_mut()
        .for_each(|stream| stream.wait_for("ready"));
    set_online(3, true);
    for mut stream in streams {
        stream.send_line("");
        let ran = stream.finish().exited(0);
        let mut samples = ran.records("sample");
        samples.retain(|sample| sample["symbol"] == "touch_pages");
        assert_eq!(
            (count(&samples, "cpu", 3), number(&ran.summary(), "gap_ns")),
            (1000, 0)
        );
    }
}

/// BPF samples and their counters resume on a CPU that returns, with exact deltas.
#[test]
fn counters_resume_after_a_cycle() {
    let sampling = Sampling::start(&mut pmu(&format!(
        "stream --json -C 3 -e page-faults:u -c 1 --read {GETPPID}"
    )));
    for (cycle, calls) in [(1, 1111), (2, 2222), (3, 3333)] {
        set_online(3, false);
        set_online(3, true);
        wait_until("the rearming", || {
            sampling.0.stdout().matches(r#""type":"gap""#).count() >= cycle
        });
        workload(&format!("getppid {calls} --cpu 3")).succeeds();
    }
    let mut samples = sampling.stop().records("sample");
    samples.retain(|sample| sample["comm"] == "workload");
    let mut used: Vec<u64> = used_by_thread(&samples, GETPPID).into_values().collect();
    used.retain(|&calls| calls > 0);
    assert_eq!(used, [1111, 2222, 3333]);
}

/// A seeded storm of hotplug under load leaks nothing, and gives no impossible delta.
fn a_storm_leaks_nothing() {
    let dir = scratch();
    let mut record = pmu("record -a -F 49 --read cpu-clock,cs --hotplug-hold 100");
    let sampling = Sampling::start(record.current_dir(&dir));
    let process = format!("/proc/{}", sampling.0.pid());
    let descriptors = || std::fs::read_dir(format!("{process}/fd")).unwrap().count();
    let memory_kib = || {
        let status = read(format!("{process}/status"));
        status
            .split("RssAnon:")
            .nth(1)
            .and_then(|rest| rest.split_whitespace().next()?.parse::<u64>().ok())
            .unwrap()
    };
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let mut storm = |steps| {
        for _ in 0..steps {
            let cpu = random.random_range(1..4);
            set_online(cpu, !online_cpus().contains(&cpu));
        }
        (1..4).for_each(|cpu| set_online(cpu, true));
    };
    let _load = workload("spin 600000").start();
    // One of them is open only while the recorder waits, as it nearly always does.
    let look = |_| {
        std::thread::sleep(Duration::from_millis(20));
        descriptors()
    };
    let at_start = (0..10).map(look).max().unwrap();
    storm(10);
    let memory = memory_kib();
    storm(50);
    wait_until("the descriptors to be as many as at the start", || {
        descriptors() <= at_start
    });
    assert!(
        memory_kib() < memory + 1024,
        "{memory} KiB grew to {}",
        memory_kib()
    );
    sampling.stop();
    let samples = pmu("script --json")
        .current_dir(&dir)
        .succeeds()
        .records("sample");
    let span =
        number(samples.last().unwrap(), "time") - number(&samples[0], "time") + 10_000_000_000;
    let deltas: Vec<u64> = samples
        .iter()
        .filter_map(|sample| sample["counters"]["cpu-clock"]["delta"].as_u64())
        .collect();
    assert!(deltas.len() > samples.len() / 2 && deltas.iter().all(|&delta| delta < span));
}
run_on!(a_storm_leaks_nothing: plain_6_1);

/// Throttling and a limit that falls in mid-run are both reported, and rearming still works.
#[test]
fn throttling_is_reported() {
    let mut sampling = Sampling::start(&mut pmu("stream --json -C 3 -F 1000"));
    let _limit = Setting::sysctl("kernel.perf_event_max_sample_rate", "100");
    sampling.0.wait_for("max_sample_rate has fallen to 100");
    workload("spin 300 --cpu 3").succeeds();
    set_online(3, false);
    set_online(3, true);
    sampling.0.wait_for(r#""type":"gap""#);
    workload("spin 300 --cpu 3").succeeds();
    let ran = sampling.stop();
    assert!(number(&ran.summary(), "throttled") > 0, "{}", ran.summary());
    let rearmed = number(&ran.records("gap")[0], "end");
    assert!(
        ran.records("sample")
            .iter()
            .any(|sample| number(sample, "time") > rearmed)
    );
}
