//! A command on both kinds of core, either multiplexed or with the small cores offline.

use std::process::Stdio;

use pmu_tests::guest::{hide_kernel_symbols, offline, rate_of, set_online};
use pmu_tests::samples::count;
use pmu_tests::{Counted, Ran, Run, Running, assert_near, pmu, run_on, wait_until, workload_path};

const SMALL: [u32; 2] = [2, 3];

fn line(ran: &Ran, event: &str) -> Counted {
    let found = Counted::all(ran)
        .into_iter()
        .find(|line| line.text("event") == event);
    found.unwrap_or_else(|| panic!("no {event} in {ran}"))
}

/// Starts `pmu WORDS` on a shell whose child waits for a line, and then spins on CPU 3.
fn start_waiting(words: &str) -> Running {
    let script = format!(
        "{} spin 100 --wait --cpu 3 --rounds 1; true",
        workload_path().display()
    );
    let mut command = pmu(words);
    let mut running = command
        .args(["--", "sh", "-c", &script])
        .stdin(Stdio::piped())
        .start();
    running.wait_for("ready");
    running
}

/// Only the small cores lack room for these events, so only their counts are estimates.
fn each_kind_is_scaled_by_its_own_time() {
    let events = "cycles,instructions,r91,r92,r93,r94,r95,r96";
    let mut stat = pmu(&format!("stat -j --no-merge -e task-clock,{events}"));
    let ran = stat.workload("spin 400 --cpu 1,2 --rounds 4").succeeds();
    let big = |event: &str| line(&ran, &format!("cpu_core/{event}/")).value_if("exact");
    let small = |event: &str| line(&ran, &format!("cpu_atom/{event}/")).value_if("scaled");
    assert_near(big("instructions") / big("cycles"), 2.0, 0.01);
    assert_near(small("instructions") / small("cycles"), 2.0, 0.05);
    assert_near(1e3 * small("r96") / small("cycles"), rate_of(0x96), 0.05);
    assert_near(small("cycles"), big("cycles"), 0.15);
}
run_on!(each_kind_is_scaled_by_its_own_time: alderlake_6_1, alderlake_6_12);

/// An event of one kind is scaled for its turns there. A grouped software event counts on both.
fn events_of_one_kind_keep_to_its_time() {
    let events = Vec::from_iter((0x91..=0x98).map(|code| format!("cpu_atom/r{code:x}/")));
    let mut stat = pmu("stat -j -e {cycles,task-clock},cpu-clock -e");
    let ran = stat
        .arg(events.join(","))
        .workload("spin 400 --cpu 1,2 --rounds 4")
        .succeeds();
    let clock = line(&ran, "cpu-clock").value_if("exact");
    assert_near(line(&ran, "task-clock").value_if("exact"), clock, 0.02);
    assert_near(
        line(&ran, "cpu_atom/r98/").value_if("partial"),
        200e3 * rate_of(0x98),
        0.15,
    );
}
run_on!(events_of_one_kind_keep_to_its_time: alderlake_6_1, alderlake_6_12);

/// With the small cores offline the big ones count, and the small ones join in when they return.
fn stat_uses_the_cores_that_are_online() {
    let _small = SMALL.map(offline);
    let ran = pmu("stat -j -e cycles,instructions,LLC-loads")
        .workload("spin 50")
        .succeeds();
    let [cycles, instructions, _] = Counted::lines(&ran).map(|line| line.value_if("exact"));
    assert_near(instructions / cycles, 2.0, 0.01);

    let mut stat = start_waiting("stat -j --no-merge -e cycles,instructions");
    let files = || {
        std::fs::read_dir(format!("/proc/{}/fd", stat.pid()))
            .unwrap()
            .count()
    };
    let before = files();
    set_online(3, true);
    wait_until("two events and a clock's two on each process", || {
        files() >= before + 8
    });
    stat.send_line("");
    let ran = stat.finish().exited(0);
    let cycles = line(&ran, "cpu_atom/cycles/");
    assert_near(cycles.value_if("partial"), 100e6, 0.1);
    assert!(cycles.number("gap-ns") > 0.0, "{ran}");
    assert_near(
        line(&ran, "cpu_atom/instructions/").value() / cycles.value(),
        2.0,
        0.01,
    );
    assert!(line(&ran, "cpu_core/cycles/").value_if("exact") > 0.0);
}
run_on!(stat_uses_the_cores_that_are_online: alderlake_6_1, alderlake_6_12);

/// A command's events outlive the absence of their kind of core, and miss nothing.
fn small_cores_leave_and_return_under_stat() {
    let mut stat = start_waiting("stat -j -e cycles,task-clock");
    drop(SMALL.map(offline));
    stat.send_line("");
    let ran = stat.finish().exited(0);
    let [cycles, clock] = Counted::lines(&ran).map(|line| line.value_if("exact"));
    assert_near(cycles, 1e6 * clock, 0.1);
}
run_on!(small_cores_leave_and_return_under_stat: alderlake_6_1, alderlake_6_12);

/// Sampling starts without the small cores, and on their return samples the command there.
fn samples_come_from_the_cores_that_return() {
    hide_kernel_symbols();
    let _small = SMALL.map(offline);
    let mut stream = start_waiting("stream --json -c 2000000 --read instructions");
    set_online(3, true);
    stream.wait_for(r#""reason":"rearm""#);
    stream.send_line("");
    let ran = stream.finish().exited(0);
    let mut samples = ran.records("sample");
    samples.retain(|sample| sample["cpu"] == 3);
    assert_near(count(&samples, "comm", "workload") as f64, 50.0, 0.15);
    assert_eq!(count(&samples, "comm", "workload"), samples.len() as u64);
    // An overflow in a context switch may give no sample or no delta. The next then has two periods.
    let deltas = samples[1..].iter();
    let deltas = deltas.filter_map(|sample| sample["counters"]["instructions"]["delta"].as_f64());
    let (double, single): (Vec<f64>, Vec<f64>) = deltas.partition(|&delta| delta > 6e6);
    assert!(
        double.len() <= 1 && single.len() + 3 >= samples.len(),
        "{ran}"
    );
    for (deltas, instructions) in [(single, 4e6), (double, 8e6)] {
        for delta in deltas {
            assert_near(delta, instructions, 0.05);
        }
    }
    assert_eq!(
        count(&ran.records("gap"), "reason", "rearm_failed"),
        0,
        "{ran}"
    );
}
run_on!(samples_come_from_the_cores_that_return: alderlake_6_1, alderlake_6_12);
