//! The memory views of made-up samples.

use serde_json::{Value, json};

use super::accesses::AccessTable;
use super::*;
use crate::machine::Cpu;
use crate::record::mem::data_src::*;
use crate::record::{Address, Header, Pid, Sample, Task, Tid, Weight};
use crate::symbols::{Options, Resolver};

const LOAD: u64 = OP_LOAD | NUM_RAM;
const STOLEN: u64 = OP_LOAD | NUM_L3 | SNOOP_HITM;
const STORE: u64 = OP_STORE | NUM_L1;

/// An access by the thread of process 1 that runs on `cpu`.
fn access(cpu: u32, addr: u64, data_src: u64, latency: u64) -> Sample {
    Sample {
        cpu: Some(Cpu(cpu)),
        task: Some(Task {
            pid: Pid(1),
            tid: Tid(10 + cpu),
        }),
        addr: Some(Address(addr)),
        data_src: Some(data_src),
        weight: Some(Weight {
            latency,
            ..Weight::default()
        }),
        ..Sample::default()
    }
}

fn report(samples: impl IntoIterator<Item = Sample>) -> Value {
    let header = Header::default();
    let mut resolver = Resolver::new(&header, Options::recorded(&header));
    let mut profile = MemoryProfile::default();
    for sample in samples {
        profile.add(&header, &sample, &mut resolver);
    }
    json!(profile.finish(&resolver))
}

/// Percentiles are exact, and a sample without a latency does not pull them down.
#[test]
fn percentiles_are_by_nearest_rank() {
    let report = report(
        (0..=200)
            .rev()
            .map(|latency| access(0, 0x1000, LOAD, latency)),
    );
    let expected =
        json!({"samples": 200, "total": 20_100, "p50": 100, "p90": 180, "p99": 198, "max": 200});
    assert_eq!(report["levels"][0]["latency"], expected);
    assert_eq!(report["levels"][0]["samples"], 201);
}

/// One sample that stands for 99 accesses outweighs a slower one that stands for a single access.
#[test]
fn samples_weigh_as_much_as_their_periods() {
    let of = |addr, latency, period| Sample {
        period: Some(period),
        ..access(0, addr, LOAD, latency)
    };
    let report = report([of(0x1000, 500, 1), of(0x2000, 10, 99)]);
    let pages = report["pages"].as_array().unwrap().iter();
    let pages = Vec::from_iter(pages.map(|row| json!([row["addr"], row["period"], row["wait"]])));
    assert_eq!(
        pages,
        [json!(["0x2000", 99, 990]), json!(["0x1000", 1, 500])]
    );
    let expected = json!({"samples": 2, "total": 510, "p50": 10, "p90": 10, "p99": 10, "max": 500});
    assert_eq!(report["total"]["latency"], expected);
}

/// Lines that are private or only read are not contended, however slow they are. A line whose
/// threads keep to their own offsets is falsely shared.
#[test]
fn only_written_and_shared_lines_contend() {
    let report = report([
        access(0, 0x1000, LOAD, 9000),
        access(1, 0x1008, LOAD, 9000),
        access(0, 0x2000, STORE, 0),
        access(0, 0x2008, LOAD, 9000),
        access(0, 0x3000, STORE, 0),
        access(1, 0x3000, LOAD, 500),
        access(0, 0x4000, STORE, 0),
        access(1, 0x4038, STOLEN, 100),
    ]);
    let lines = report["contended_lines"].as_array().unwrap().iter();
    let lines: Vec<_> = lines
        .map(|line| json!([line["addr"], line["false_sharing"]]))
        .collect();
    assert_eq!(lines, [json!(["0x4000", true]), json!(["0x3000", false])]);
    assert_eq!(report["contended_lines"][0]["offsets"][1]["offset"], 0x38);
}

/// Two processes share a line by its physical address, and never by its virtual one.
#[test]
fn processes_meet_at_physical_lines() {
    let of = |pid, addr, phys, data_src| Sample {
        task: Some(Task {
            pid: Pid(pid),
            tid: Tid(pid),
        }),
        phys_addr: Some(Address(phys)),
        ..access(pid, addr, data_src, 50)
    };
    let lines = |samples| report(samples)["contended_lines"].as_array().unwrap().len();
    assert_eq!(
        lines([of(1, 0x1000, 0x9000, STORE), of(2, 0x5008, 0x9008, STOLEN)]),
        1
    );
    assert_eq!(
        lines([of(1, 0x1000, 0x9000, STORE), of(2, 0x1008, 0x7008, STOLEN)]),
        0
    );
    assert_eq!(
        lines([of(1, 0x1000, 0x9000, STORE), of(2, 0x5008, 0x9008, STORE)]),
        0
    );
}

/// A flood of addresses keeps the hot page exact, and what was forgotten is counted.
#[test]
fn memory_is_bounded() {
    let pair = |page: u64| [access(0, 0x1000, LOAD, 5), access(0, page << 12, LOAD, 5)];
    let report = report((2..5002).flat_map(pair));
    let pages = report["pages"].as_array().unwrap();
    assert!(pages.len() <= AccessTable::<ProcessAddress>::MAX_KEYS);
    assert_eq!(pages[0]["samples"], 5000);
    assert_eq!(report["forgotten_samples"], 5001 - pages.len());
}

/// Loads are told apart by who served them, and the first three caches belong to no node.
#[test]
fn locality_follows_the_data_source() {
    let report = report([
        access(0, 0x1000, OP_LOAD | NUM_L1, 4),
        access(0, 0x2000, LOAD, 90),
        access(0, 0x3000, LOAD | REMOTE, 200),
        access(0, 0x4000, LOAD | REMOTE, 300),
    ]);
    let rows = report["numa"].as_array().unwrap().iter();
    let rows = rows.map(|row| json!([row["locality"], row["samples"], row["latency"]["total"]]));
    assert_eq!(
        json!(rows.collect::<Vec<_>>()),
        json!([["own_cache", 1, 4], ["local", 1, 90], ["remote", 2, 500]])
    );
}
