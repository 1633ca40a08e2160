//! The planner held against the kernel's perf core and Intel's driver, on Skylake's four counters.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use pmu_tests::guest::{Setting, hide_kernel_symbols, online_cpus};
use pmu_tests::{RawAttr, RawEvent, Run, announce, pmu, run_on, scratch};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rustix::thread::{CpuSet, sched_setaffinity};
use serde_json::Value;

const PLAN: &str = "plan --json --measure";
const HOG_CODE: u64 = 0x19;
const SETS: usize = 200;
const TOLERANCE: f64 = 0.10;

/// An event as it is typed, and as the kernel takes it.
type Typed = (String, RawAttr);

#[derive(Clone, Debug)]
enum Item {
    Loose(Typed),
    Pinned(Typed),
    Strict(Vec<Typed>),
    Weak(Vec<Typed>),
}

fn any_event() -> impl Strategy<Value = Typed> {
    let attr = |kind, config, config1| RawAttr {
        kind,
        config,
        config1,
        pinned: false,
    };
    let raw = (0x10..0x30u64).prop_map(move |code| (format!("r{code:x}"), attr(4, code, 0)));
    let offcore = (0x10001..0x10005u64).prop_map(move |value| {
        let code = if value % 2 == 0 { 0x1b7 } else { 0x1bb };
        (
            format!("cpu/config={code:#x},offcore_rsp={value:#x}/"),
            attr(4, code, value),
        )
    });
    prop_oneof![
        4 => raw,
        4 => offcore,
        1 => Just(("cycles".to_owned(), attr(0, 0, 0))),
        1 => Just(("instructions".to_owned(), attr(0, 1, 0))),
    ]
}

fn any_set() -> impl Strategy<Value = Vec<Item>> {
    let events = |most| prop::collection::vec(any_event(), 1..=most);
    let item = prop_oneof![
        6 => any_event().prop_map(Item::Loose),
        1 => any_event().prop_map(Item::Pinned),
        5 => events(6).prop_map(Item::Strict),
        1 => events(7).prop_map(Item::Weak),
    ];
    prop::collection::vec(item, 1..6)
}

/// One set of events, with what the planner said of it.
struct Case {
    list: String,
    /// The groups that the user insisted on.
    strict: Vec<Vec<RawAttr>>,
    /// The groups to open, each with its predicted coverage. `None` if the set was refused.
    planned: Option<Vec<(Vec<RawAttr>, f64)>>,
}

impl Case {
    fn plan(set: &[Item]) -> Self {
        let (mut words, mut attrs, mut strict) = (Vec::new(), Vec::new(), Vec::new());
        for item in set {
            let (events, suffix) = match item {
                Item::Loose(event) => (vec![event.clone()], None),
                Item::Pinned((name, attr)) => (
                    vec![(
                        name.clone(),
                        RawAttr {
                            pinned: true,
                            ..*attr
                        },
                    )],
                    Some(":D"),
                ),
                Item::Strict(events) => (events.clone(), Some("")),
                Item::Weak(events) => (events.clone(), Some(":W")),
            };
            let (names, group): (Vec<_>, Vec<_>) = events.into_iter().unzip();
            let names = names.join(",");
            words.push(suffix.map_or(names.clone(), |suffix| format!("{{{names}}}{suffix}")));
            attrs.extend(&group);
            strict.extend((suffix == Some("")).then_some(group));
        }
        let list = words.join(",");
        let ran = pmu(&format!("{PLAN} -e {list}")).run();
        let planned = match ran.status.code() {
            Some(2) => None,
            _ => Some(groups(&ran.exited(0).json(), &attrs)),
        };
        Self {
            list,
            strict,
            planned,
        }
    }

    /// Opens the events on `cpu`, and says what happened if it is not what the plan says.
    fn check(&self, cpu: u32, tally: &Mutex<Tally>) {
        let opens = |group: &Vec<RawAttr>| RawEvent::group(group, cpu).is_ok();
        let accepted = self.strict.iter().all(opens);
        assert_eq!(
            self.planned.is_some(),
            accepted,
            "accepted by the planner, and by the kernel: {}",
            self.list
        );
        let Some(planned) = &self.planned else {
            return tally.lock().unwrap().refused += 1;
        };
        let predicted: Vec<_> = planned.iter().map(|(_, coverage)| *coverage).collect();

        // Emulated time jumps. While the median disagrees, longer and longer windows are added.
        let mut windows = Vec::new();
        let (seen, error) = loop {
            windows.push(self.window(planned, cpu, windows.len() + 1));
            let seen: Vec<_> = (0..planned.len())
                .map(|group| median(&windows, group))
                .collect();
            let errors = seen
                .iter()
                .zip(&predicted)
                .map(|(seen, predicted)| (seen - predicted).abs());
            let error = errors.fold(0.0, f64::max);
            let starved_alike = seen
                .iter()
                .zip(&predicted)
                .all(|(a, b)| (*a == 0.0) == (*b == 0.0));
            if error <= TOLERANCE && starved_alike {
                break (seen, error);
            }
            assert!(
                windows.len() < 25,
                "{}: predicted {predicted:?}, seen {seen:?}",
                self.list
            );
        };
        let mut tally = tally.lock().unwrap();
        tally.accepted += 1;
        tally.starved += usize::from(seen.contains(&0.0));
        tally.multiplexed += usize::from(predicted.iter().any(|share| share.fract() != 0.0));
        tally.worst_error = tally.worst_error.max(error);
        tally.windows += windows.len();
    }

    /// Opens the groups afresh, and gives each one's share of a time that holds several turns.
    fn window(&self, planned: &[(Vec<RawAttr>, f64)], cpu: u32, length: usize) -> Vec<f64> {
        let open =
            |(group, _): &(Vec<RawAttr>, f64)| RawEvent::group(group, cpu).expect(&self.list);
        // All are opened first, since one that joins a turning list lands anywhere in it.
        let groups: Vec<_> = planned.iter().map(open).collect();
        groups.iter().for_each(|group| group[0].enable());
        let read = || -> Vec<_> { groups.iter().map(|group| group[0].times()).collect() };
        let before = read();
        thread::sleep(Duration::from_millis((8 * groups.len() * length) as u64));
        let share = |(before, after): ((u64, u64), (u64, u64))| {
            (after.1 - before.1) as f64 / (after.0 - before.0) as f64
        };
        before
            .into_iter()
            .zip(read())
            .map(|(before, after)| before.zip(after).map_or(0.0, share))
            .collect()
    }
}

/// The plan lists events as they were typed, and numbers groups in the order to open them.
fn groups(plan: &Value, attrs: &[RawAttr]) -> Vec<(Vec<RawAttr>, f64)> {
    let events = plan["events"].as_array().unwrap();
    assert_eq!(events.len(), attrs.len(), "{plan}");
    let mut groups: BTreeMap<u64, (Vec<RawAttr>, f64)> = BTreeMap::new();
    for (event, attr) in events.iter().zip(attrs) {
        let group = groups.entry(event["group"].as_u64().unwrap()).or_default();
        group.0.push(*attr);
        group.1 = event["coverage"].as_f64().unwrap();
    }
    groups.into_values().collect()
}

fn median(windows: &[Vec<f64>], group: usize) -> f64 {
    let mut shares: Vec<_> = windows.iter().map(|window| window[group]).collect();
    shares.sort_by(f64::total_cmp);
    shares[shares.len() / 2]
}

#[derive(Debug, Default)]
struct Tally {
    accepted: usize,
    refused: usize,
    starved: usize,
    multiplexed: usize,
    worst_error: f64,
    windows: usize,
}

/// Does `work` for each of `items`, on a thread for each of `cpus`.
fn share_out<T: Sync, R: Send>(
    items: &[T],
    cpus: &[u32],
    work: impl Fn(&T, u32) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(cpus.len())).zip(cpus);
        let work = &work;
        let spawn = |(items, &cpu): (_, _)| {
            let items: &[T] = items;
            scope.spawn(move || {
                let mut only = CpuSet::new();
                only.set(cpu as usize);
                sched_setaffinity(None, &only).unwrap();
                items.iter().map(|item| work(item, cpu)).collect::<Vec<_>>()
            })
        };
        let threads: Vec<_> = shares.map(spawn).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    })
}

fn sets_match_the_kernel(hogged: usize) -> Tally {
    let _quick_turns = Setting::file(
        "/sys/bus/event_source/devices/cpu/perf_event_mux_interval_ms",
        "1",
    );
    let cpus = online_cpus();
    let _hog = RawEvent::hog(HOG_CODE, hogged, cpus.iter().copied());
    let mut runner = TestRunner::deterministic();
    let sets: Vec<_> = (0..SETS)
        .map(|_| any_set().new_tree(&mut runner).unwrap().current())
        .collect();
    let cases = share_out(&sets, &cpus, |set, _| Case::plan(set));
    let tally = Mutex::default();
    share_out(&cases, &cpus, |case, cpu| case.check(cpu, &tally));
    let tally: Tally = tally.into_inner().unwrap();
    announce(&format!("{tally:?}"));
    assert!(
        tally.refused > 20 && tally.multiplexed > 20,
        "too easy: {tally:?}"
    );
    tally
}

/// For seeded sets of events, the plan and the kernel agree on refusal, starvation and coverage.
fn seeded_sets_match_the_kernel() {
    sets_match_the_kernel(0);
}
run_on!(seeded_sets_match_the_kernel: skylake_6_12);

/// They agree too while another program pins one of the four counters.
fn seeded_sets_match_the_kernel_beside_a_hog() {
    let tally = sets_match_the_kernel(1);
    assert!(tally.starved > 10, "too easy: {tally:?}");
}
run_on!(seeded_sets_match_the_kernel_beside_a_hog: skylake_6_1);

/// `stat`, `record` and `stream` say before the command runs why a group will not.
fn a_starved_group_is_explained_at_the_start() {
    hide_kernel_symbols();
    let _hog = RawEvent::hog(HOG_CODE, 1, online_cpus());
    let dir = scratch();
    for command in ["stat", "record", "stream"] {
        let mut command = pmu(&format!("{command} -e {{r11,r12,r13,r14}} -- sh -c"));
        let ran = command.arg("echo started >&2").current_dir(&dir).run();
        let before = ran.stderr.split("started").next().unwrap();
        assert!(
            before.contains("{r11,r12,r13,r14}") && before.contains("never"),
            "{ran}"
        );
        assert!(
            before.contains("another program's pinned events hold 1"),
            "{ran}"
        );
    }
}
run_on!(a_starved_group_is_explained_at_the_start: skylake_6_12);

/// `doctor` finds the counters that exist and those that are free, and a snapshot keeps the first.
fn doctor_measures_the_counters() {
    let _hog = RawEvent::hog(HOG_CODE, 3, online_cpus());
    let ran = pmu("doctor").succeeds();
    let found = "4 general and 3 fixed, of which 1 general and 2 fixed are free";
    assert!(ran.stdout.contains(found), "{ran}");

    let dir = scratch();
    pmu("doctor --snapshot saved").current_dir(&dir).succeeds();
    let plan = |events| {
        pmu(&format!("plan --json --sysfs saved -e {events}"))
            .current_dir(&dir)
            .run()
    };
    assert_eq!(
        plan("{r11,r12,r13,r14}").json()["events"][0]["coverage"],
        1.0
    );
    plan("{r11,r12,r13,r14,r15}").exited(2);
}
run_on!(doctor_measures_the_counters: skylake_6_1, skylake_6_12);
