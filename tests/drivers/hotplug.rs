//! CPUs and sockets that come and go while NMIs sample, and read core and uncore counters.

use std::ops::Range;

use pmu_tests::guest::{
    Burst, Machine, Model, call_on, call_on_arrival, hide_kernel_symbols, machine, rate_of,
    set_online,
};
use pmu_tests::samples::{Sampling, count};
use pmu_tests::{Run, assert_near, pmu, run_on};
use serde_json::Value;

/// In cycles, and so in nanoseconds.
const PERIOD: u64 = 4_000_000;
/// They keep a CPU busy for some dozens of periods.
const CALLS: u64 = 200_000;

fn number(record: &Value, key: &str) -> u64 {
    (record[key].as_u64()).unwrap_or_else(|| panic!("no {key} in {record}"))
}

/// The longest part of `burst` in which CPU 3 has neither a sample nor a gap.
fn longest_silence(burst: &Burst, samples: &[Value], gaps: &[Value]) -> u64 {
    let samples = samples
        .iter()
        .map(|sample| number(sample, "time"))
        .map(|time| time..time);
    let gaps = gaps
        .iter()
        .filter(|gap| gap["cpu"] == 3 && gap["reason"] != "uncore_move");
    let gaps = gaps.map(|gap| number(gap, "start")..number(gap, "end"));
    let mut watched: Vec<Range<u64>> = samples.chain(gaps).collect();
    watched.retain(|span| span.start < burst.end);
    watched.push(burst.end..burst.end);
    watched.sort_by_key(|span| span.start);
    let (mut longest, mut reached) = (0, burst.start);
    for span in watched {
        longest = longest.max(span.start.saturating_sub(reached));
        reached = reached.max(span.end);
    }
    longest
}

/// Each delta is two instructions a cycle, and a busy thread's are one period each.
fn assert_right_deltas(samples: &[Value], bursts: &[Burst]) {
    let delta = |sample: &Value, counter: &str| sample["counters"][counter]["delta"].as_f64();
    for sample in samples {
        let (cycles, instructions) = (delta(sample, "cpu-cycles"), delta(sample, "instructions"));
        assert_eq!(cycles.is_some(), instructions.is_some(), "{sample}");
        let error = instructions.unwrap_or(0.0) - 2.0 * cycles.unwrap_or(0.0);
        assert!(error.abs() < 0.05 * PERIOD as f64, "{sample}");
    }
    for burst in bursts {
        let during = |sample: &&Value| {
            sample["pid"] == std::process::id()
                && (burst.start..burst.end).contains(&number(sample, "time"))
        };
        let deltas = samples
            .iter()
            .filter(during)
            .filter_map(|sample| delta(sample, "cpu-cycles"));
        let deltas: Vec<f64> = deltas.collect();
        let used: f64 = deltas.iter().sum();
        assert!(
            deltas.len() >= 10 && used < (burst.end - burst.start) as f64,
            "{burst:?}: {deltas:?}"
        );
        assert_near(used, (deltas.len() as u64 * PERIOD) as f64, 0.25);
    }
}

/// The totals never fall nor outrun `rate`, and keep it while all is `calm`.
fn assert_right_totals(snapshots: &[&Value], socket: u32, rate: f64, calm: &[Burst]) {
    let gain = |from: &Value, to: &Value, key| number(to, key) as f64 - number(from, key) as f64;
    assert!(
        snapshots
            .iter()
            .all(|snapshot| snapshot["domain"] == socket)
    );
    for &[from, to] in snapshots.array_windows() {
        let most = rate * (gain(from, to, "time") / 1e3 + 200.0);
        assert!(
            (0.0..most).contains(&gain(from, to, "total")),
            "{from} {to}"
        );
    }
    for burst in calm {
        let during =
            |snapshot: &&&Value| (burst.start..burst.end).contains(&number(snapshot, "time"));
        let within: Vec<_> = snapshots.iter().filter(during).collect();
        let [first, .., last] = within[..] else {
            panic!("no snapshots in {burst:?}")
        };
        assert_near(
            1e3 * gain(first, last, "total") / gain(first, last, "time"),
            rate,
            0.01,
        );
    }
}

/// CPU 3 leaves and returns, then the uncore's owner, then their whole socket. On Alder Lake the two
/// are all of the small cores instead, and the uncore stays with CPU 0.
fn a_cpu_and_a_socket_return_under_nmis() {
    hide_kernel_symbols();
    let model = (!machine().is_amd()).then(Model::uncore);
    let socket = u32::from(machine() != Machine::Alderlake);
    let (uncore, rate) = match model {
        Some(_) => ("uncore_model/ticks/", f64::from(3 * (socket + 1))),
        None => ("amd_df/event=7/", 2.0 * rate_of(7)),
    };
    // The kernel drops a sample that interrupts a BPF map call, as pmu makes when it rearms.
    let mut unsampled = rustix::thread::CpuSet::new();
    [0, 1].into_iter().for_each(|cpu| unsampled.set(cpu));
    rustix::thread::sched_setaffinity(None, &unsampled).unwrap();
    let mut sampling = Sampling::start(pmu("stream --json -C 2,3 -e cycles").words(&format!(
        "-c {PERIOD} --read cpu-cycles,instructions,{uncore}"
    )));
    let (mut arrivals, mut calm) = (Vec::new(), vec![call_on(3, CALLS)]);
    // Each list leaves in that order, and returns in it.
    for leaving in [&[3][..], &[2], &[2, 3], &[3, 2]] {
        let rearmed =
            |sampling: &Sampling| sampling.0.stdout().matches(r#""reason":"rearm""#).count();
        let due = rearmed(&sampling) + leaving.len();
        leaving.iter().for_each(|&cpu| set_online(cpu, false));
        let arrive = || leaving.iter().for_each(|&cpu| set_online(cpu, true));
        arrivals.push(call_on_arrival(3, CALLS, arrive));
        pmu_tests::wait_until("the rearming", || rearmed(&sampling) >= due);
        calm.push(call_on(3, CALLS));
    }
    if socket == 1 {
        sampling.0.wait_for("uncore_move");
    }
    let ran = sampling.stop();
    let (mut samples, gaps) = (ran.records("sample"), ran.records("gap"));
    samples.retain(|sample| sample["cpu"] == 3);

    for burst in arrivals.iter().chain(&calm) {
        let silence = longest_silence(burst, &samples, &gaps);
        assert!(
            silence < 3 * PERIOD,
            "{silence} ns in {burst:?}, with {gaps:?}"
        );
    }
    assert_right_deltas(&samples, &calm);
    let snapshots = samples
        .iter()
        .filter_map(|sample| sample["uncore"].get(uncore));
    assert_right_totals(&snapshots.collect::<Vec<_>>(), socket, rate, &calm);
    assert_eq!(count(&gaps, "reason", "rearm_failed"), 0, "{gaps:?}");
    assert_eq!(ran.summary()["lost"], 0);
}
run_on!(a_cpu_and_a_socket_return_under_nmis:
    zen3_6_1, zen4_6_12, spr_6_1, spr_6_12, alderlake_6_1, alderlake_6_12);
