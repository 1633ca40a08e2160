//! Recordings that must always open, and ones that must be refused cheaply.

use std::fs;

use pmu_tests::{Run, pmu, pmu_path, scratch, tool};

/// A recording in the pipe format: one event with no fields, then `records`.
fn pipe_of(records: &[u8]) -> Vec<u8> {
    let start = [&b"PERFILE2"[..], &16_u64.to_le_bytes()].concat();
    [&start, &record(64, &[0; 64]), records].concat()
}

fn record(kind: u32, body: &[u8]) -> Vec<u8> {
    let size = u16::try_from(8 + body.len()).unwrap();
    [&kind.to_le_bytes()[..], &[0, 0], &size.to_le_bytes(), body].concat()
}

/// 6 MB of compressed records that unpack to 26 GB of valid ones, each a header and a run of zeros.
fn bomb() -> Vec<u8> {
    let block = |kind: u32, size: u32, content: &[u8]| {
        [&(size << 3 | kind << 1).to_le_bytes()[..3], content].concat()
    };
    let (raw, repeated, size) = (0, 1, 0xfff8_u16);
    let header = [&70_u32.to_le_bytes()[..], &[0, 0], &size.to_le_bytes()].concat();
    let one_record = [
        block(raw, 8, &header),
        block(repeated, u32::from(size) - 8, &[0]),
    ]
    .concat();
    let frame_header = [0x28, 0xb5, 0x2f, 0xfd, 0, 0x58];
    let first = record(81, &frame_header);
    [first, record(81, &one_record.repeat(4000)).repeat(100)].concat()
}

/// Within 256 MiB of data and 5 s of CPU time, each is refused with the limit that it passed.
#[test]
fn inputs_past_the_limits_are_refused_cheaply() {
    let huge_attrs = [104, 144, 104, 1 << 40, 0, 0, 0, 0, 0, 0, 0, 0].map(u64::to_le_bytes);
    let cases = [
        (
            pipe_of(&[record(68, &[]), bomb()].concat()),
            "2048 times its size",
        ),
        (pipe_of(&bomb()), "limit of 32"),
        (
            pipe_of(&record(64, &[0; 64]).repeat(1 << 15)),
            "limit of 16384",
        ),
        (pipe_of(&record(66, &[0xff; 8])), "limit of 32"),
        (
            [b"PERFILE2", huge_attrs.as_flattened()].concat(),
            "limit of 32",
        ),
    ];
    for (bytes, limit) in cases {
        let dir = scratch();
        fs::write(dir.path().join("perf.data"), bytes).unwrap();
        let mut capped = tool("prlimit", "--data=268435456 --cpu=5");
        let refused = capped
            .arg(pmu_path())
            .arg("script")
            .current_dir(&dir)
            .exits(1);
        assert!(refused.stderr.contains(limit), "{refused}");
    }
}

/// A missing file, a folder and a file of another kind are each named with the cause.
#[test]
fn what_is_no_recording_is_named() {
    let dir = scratch();
    fs::write(dir.path().join("notes"), "not a recording at all").unwrap();
    let cases = [
        ("perf.data", "perf.data does not exist"),
        (".", "cannot read .: Is a directory"),
        (
            "notes",
            "cannot read notes: it is not a perf.data recording",
        ),
        ("-", "cannot read standard input: it is empty"),
    ];
    for (input, cause) in cases {
        let refused = pmu("script -i").arg(input).current_dir(&dir).exits(1);
        assert!(refused.stderr.contains(cause), "{refused}");
    }
}

/// perf does not record how events took turns, so it has ratios only where they cannot have.
#[test]
fn perfs_events_that_may_take_turns_have_no_ratio() {
    const IDENTIFIER: u64 = 1 << 16;
    let ipc = |events: u64, groups: u64| {
        let words =
            |words: &[u64]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        let mut bytes = [&b"PERFILE2"[..], &16_u64.to_le_bytes()].concat();
        // The generic events from cycles on, each with the id 1 higher. Leaders are `disabled`.
        for event in 0..events {
            let disabled = (event < groups).into();
            let attr = [
                64 << 32,
                event,
                1000,
                IDENTIFIER,
                0,
                disabled,
                0,
                0,
                event + 1,
            ];
            bytes.extend(record(64, &words(&attr)));
        }
        for id in [1, 2, 2].repeat(100) {
            bytes.extend(record(9, &words(&[id])));
        }
        let dir = scratch();
        fs::write(dir.path().join("perf.data"), bytes).unwrap();
        let report = pmu("report --json").current_dir(&dir).succeeds().json();
        let sums = &report["events"][0]["rows"][0]["self"];
        (sums["metrics"]["ipc"]["value"].as_f64()).ok_or(sums["absent"]["ipc"].to_string())
    };
    assert_eq!([ipc(4, 4), ipc(6, 1)], [Ok(2.0), Ok(2.0)]);
    assert_eq!(ipc(6, 6), Err("\"multiplexed\"".into()));
}

/// A recording of format version 1 opens whole. It was made in a guest while CPU 3 cycled, with
/// `record -z -g -e page-faults -c 10 --read` a tracepoint and the model uncore PMU.
#[test]
fn format_version_1_opens_whole() {
    let dir = scratch();
    let recording = include_bytes!("recordings/version-1.data");
    fs::write(dir.path().join("perf.data"), recording).unwrap();
    let ran = pmu("script --json").current_dir(&dir).succeeds();
    let samples = ran.records("sample");
    let all = |pointer: &'static str| {
        samples
            .iter()
            .map(move |sample| sample.pointer(pointer).unwrap())
    };
    let numbers = |pointer| all(pointer).map(|value| value.as_u64().unwrap_or(0));
    let frames = all("/stack").map(|stack| stack.as_array().unwrap().len());
    assert_eq!((samples.len(), frames.sum()), (65, 512));
    let calls = pmu_tests::samples::used_by_thread(&samples, "syscalls:sys_enter_getppid");
    assert_eq!(calls.values().sum::<u64>(), 351);
    assert_eq!(
        numbers("/uncore/uncore_model~1ticks~1/total").max(),
        Some(28_477_357)
    );
    let states = ran
        .records("cpu")
        .into_iter()
        .map(|change| change["state"].clone());
    assert_eq!(Vec::from_iter(states), ["offline", "online"]);
    assert_eq!(ran.summary()["gap_ns"], 38_677_242);
}

/// So does one of version 2, made with `record -z -g -e page-faults/period=20/u,cpu-clock/period=10000000/u
/// --read context-switches` on `deep 50 1100 signal`, whose stacks are deeper than any can be.
#[test]
fn format_version_2_opens_whole() {
    let dir = scratch();
    let recording = include_bytes!("recordings/version-2.data");
    fs::write(dir.path().join("perf.data"), recording).unwrap();
    let ran = pmu("script --json").current_dir(&dir).succeeds();
    let samples = ran.records("sample");
    let frames = samples
        .iter()
        .map(|sample| sample["stack"].as_array().unwrap().len());
    let too_deep = pmu_tests::samples::count(&samples, "truncated", "depth");
    assert_eq!((samples.len(), frames.sum(), too_deep), (15, 8547, 8));
    assert!(
        samples
            .iter()
            .all(|sample| sample["counters"]["context-switches"].is_object())
    );
}

/// So does one of version 3: the second file of `record -z -g --off-cpu --switch-events
/// -e page-faults/period=20/u -D -1 --switch-output`, in which a script enabled two regions.
#[test]
fn format_version_3_opens_whole() {
    let dir = scratch();
    let recording = include_bytes!("recordings/version-3.data");
    fs::write(dir.path().join("perf.data"), recording).unwrap();
    let ran = pmu("script --json").current_dir(&dir).succeeds();
    assert!(!ran.stderr.contains("is whole"), "{ran}");
    let counts = ["switch", "control", "running"].map(|kind| ran.records(kind).len());
    assert_eq!(counts, [33, 5, 18]);
    let samples = ran.records("sample");
    let periods = |are_waits| {
        let chosen = samples
            .iter()
            .filter(|sample| sample["wait"].is_object() == are_waits);
        chosen
            .map(|sample| sample["period"].as_u64().unwrap())
            .sum::<u64>()
    };
    assert_eq!(
        (samples.len(), periods(true), periods(false)),
        (48, 352_349_421, 28 * 20)
    );
    let report = pmu("report -s pid").current_dir(&dir).succeeds();
    assert!(report.stdout.contains("sleep 0.1"), "{report}");
}

/// So does one of version 4, whose CPUs are in `misc`: `record -z --switch-events -e page-faults -c 10`
/// on `workload faults 200 --cpu 0,1`.
#[test]
fn format_version_4_opens_whole() {
    let dir = scratch();
    let recording = include_bytes!("recordings/version-4.data");
    fs::write(dir.path().join("perf.data"), recording).unwrap();
    let ran = pmu("script --json").current_dir(&dir).succeeds();
    let on_cpus = |kind| {
        [0, 1].map(|cpu| {
            (ran.records(kind).iter())
                .filter(|of| of["cpu"] == cpu)
                .count()
        })
    };
    assert_eq!([on_cpus("sample"), on_cpus("switch")], [[24, 12], [22, 20]]);
}
