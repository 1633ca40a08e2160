//! perf's decoding of the IBS registers in our recordings, against our own.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::{perf_with_warnings, read, write};
use crate::event::{Encoding, Rate};
use crate::machine::{Cpu, PmuKind};
use crate::perfdata::WriteOptions;
use crate::record::*;

/// A CPU id and its IBS capabilities, for Zen 2, 3 and 4.
const CPUS: [(&str, u32); 3] = [
    ("AuthenticAMD-23-31-0", 0x3ff),
    ("AuthenticAMD-25-1-1", 0x3ff),
    ("AuthenticAMD-25-11-1", 0xbff),
];

/// Each of our keys, and perf's name for it.
const OP: &str = "max_count=MaxCnt count=CurCnt counts_ops=CntCtl l3_miss_only=L3MissOnly \
    rip=IbsOpRip completion_to_retire=CompToRetCtr tag_to_retire=TagToRetCtr fused=BrnFuse \
    microcode=Microcode branch/return=OpReturn branch/taken=OpBrnTaken \
    branch/mispredicted=OpBrnMisp branch/target=IbsBrTarget";
const ACCESS: &str = "load=LdOp store=StOp misaligned=DcMisAcc write_combining=DcWcMemAcc \
    uncached=DcUcMemAcc locked=DcLockedOp no_miss_buffer=DcMissNoMabAlloc prefetch=SwPf \
    width=OpMemWidth open_requests=OpDcMissOpenMemReqs";
/// perf prints these even where they are not valid.
const IF_VALID: &str = "dcache_miss=DcMiss l2_miss=L2Miss miss_latency=DcMissLat \
    remote_node=RmtNode l1_tlb_miss=DcL1TlbMiss l2_tlb_miss=DcL2TlbMiss \
    tlb_refill_latency=TlbRefillLat";
const FETCH: &str = "max_count=MaxCnt count=Cnt latency=Lat completed=Comp icache_miss=IcMiss \
    l1_tlb_miss=L1TlbMiss l2_tlb_miss=L2TlbMiss randomized=RandEn l2_miss=L2Miss \
    l3_miss_only=L3MissOnly op_cache_miss=FetchOcMiss l3_miss=FetchL3Miss addr=IbsFetchLinAd \
    phys_addr=IbsFetchPhysAd tlb_refill_latency=IbsItlbRefillLat page_size=L1TlbPgSz";

/// A recording of `sets` seeded register sets, op and fetch by turns.
fn recording((cpu_id, caps): (&str, u32), sets: usize) -> Vec<u8> {
    let mut header = Header::default();
    (header.host.arch, header.host.cpu_id) = ("x86_64".into(), cpu_id.parse().unwrap());
    for (name, type_id) in [("ibs_op", 11), ("ibs_fetch", 10)] {
        let zen4 = (caps & 0x800 != 0).then(|| ("zen4_ibs_extensions".into(), "1".into()));
        header.host.pmus.push(PmuInfo {
            name: name.into(),
            type_id,
            caps: zen4.into_iter().collect(),
        });
        header.events.push(EventInfo {
            name: format!("{name}//"),
            pmu: name.into(),
            encoding: Encoding {
                type_id,
                ..Encoding::default()
            },
            rate: Some(Rate::Period(4096)),
            fields: Fields {
                addr: true,
                memory: true,
                raw: true,
                ..Fields::default()
            },
            ..EventInfo::default()
        });
    }
    let mut runner = TestRunner::deterministic();
    let sample = |n: usize| {
        let mut registers = any::<[u64; 8]>().new_tree(&mut runner).unwrap().current();
        let (kind, enabled_and_valid, length) = [
            (PmuKind::IbsOp, 3 << 17, 8),
            (PmuKind::IbsFetch, 3 << 48, 4),
        ][n % 2];
        registers[0] |= enabled_and_valid;
        let bytes = registers[..length]
            .iter()
            .flat_map(|register| register.to_le_bytes());
        let mut sample = Sample {
            event: EventIndex(n % 2),
            time: Some(Time(1 + n as u64)),
            cpu: Some(Cpu(0)),
            task: Some(Task::default()),
            mode: Mode::User,
            ip: Some(Address(0x1000)),
            period: Some(4096),
            raw: caps.to_le_bytes().into_iter().chain(bytes).collect(),
            ..Sample::default()
        };
        ibs::fill(&mut sample, kind, header.host.cpu_id);
        Record::Sample(Box::new(sample))
    };
    let records: Vec<_> = (0..sets).map(sample).collect();
    write(&header, &records, WriteOptions::default())
}

/// The numbers that `perf report -D` prints for each sample, by name.
fn dumped(recording: &[u8]) -> Vec<BTreeMap<String, u64>> {
    let mut samples: Vec<BTreeMap<_, _>> = Vec::new();
    for line in perf_with_warnings("report -D", recording).0.lines() {
        if line.starts_with("ibs_op_ctl:") || line.starts_with("ibs_fetch_ctl:") {
            samples.push(BTreeMap::new());
        }
        let ours = ["ibs_", "Ibs", "ic_ibs"]
            .iter()
            .any(|start| line.starts_with(start));
        let Some(sample) = samples.last_mut().filter(|_| ours) else {
            continue;
        };
        let words: Vec<_> = line.split_whitespace().collect();
        for (name, value) in words.iter().zip(&words[1..]) {
            let number = match (name.strip_suffix(':'), *value) {
                (Some(_), hex) => u64::from_str_radix(hex, 16).ok(),
                (_, "4KB") => Some(4 << 10),
                (_, "16KB") => Some(16 << 10),
                (_, "2MB") => Some(2 << 20),
                (_, "1GB") => Some(1 << 30),
                _ => value.split('=').next().unwrap().parse().ok(),
            };
            sample.extend(number.map(|number| (name.trim_end_matches(':').to_owned(), number)));
        }
    }
    samples
}

fn number(value: &Value) -> Option<u64> {
    let hex = || u64::from_str_radix(value.as_str()?.strip_prefix("0x")?, 16).ok();
    value
        .as_u64()
        .or(value.as_bool().map(u64::from))
        .or_else(hex)
}

/// Every field that we give has perf's value, and what perf leaves out we leave out.
#[test]
fn perf_decodes_the_same_fields() {
    for cpu in CPUS {
        let bytes = recording(cpu, 4000);
        let (recording, theirs) = (read(&bytes).unwrap(), dumped(&bytes));
        assert_eq!((recording.samples().count(), theirs.len()), (4000, 4000));
        let mut sources = BTreeMap::new();
        for (sample, theirs) in recording.samples().zip(theirs) {
            let ours = json!(sample.decode(&recording.header));
            let compare = |object: &str, pairs: &str, always: bool| {
                for (key, name) in pairs.split(' ').filter_map(|pair| pair.split_once('=')) {
                    let value = ours.pointer(&format!("/{object}/{key}")).and_then(number);
                    if always || value.is_some() {
                        assert_eq!(value, theirs.get(name).copied(), "{key}: {ours} {theirs:?}");
                    }
                }
            };
            if ours["ibs"]["kind"] == "fetch" {
                compare("ibs", FETCH, true);
                continue;
            }
            compare("ibs", OP, true);
            let is_access = theirs["LdOp"] + theirs["StOp"] > 0;
            assert_eq!(ours.get("mem").is_some(), is_access);
            compare("ibs", ACCESS, is_access);
            compare("ibs", IF_VALID, false);
            compare("mem", "addr=IbsDCLinAd phys_addr=IbsDCPhysAd", is_access);
            if let Some(source) = ours["ibs"]["source"].as_str() {
                let code = theirs["DataSrc"];
                assert_eq!(*sources.entry(source.to_owned()).or_insert(code), code);
            }
            if let (Some(state), Some(owned)) =
                (ours["ibs"].get("hit_state"), theirs.get("CacheHitSt"))
            {
                assert_eq!(state == "owned", *owned == 1);
            }
        }
        assert!(sources["dram"] == 3 && sources.len() >= 4, "{sources:?}");
    }
}

/// `perf mem report` opens a recording, and finds as many remote loads from DRAM as we do.
#[test]
fn perf_mem_report_finds_our_levels() {
    let bytes = recording(CPUS[0], 4000);
    let recording = read(&bytes).unwrap();
    let accesses = recording
        .samples()
        .filter_map(|sample| sample.decode(&recording.header).mem);
    let ours = accesses
        .filter(|mem| (mem.level, mem.remote) == (Some(MemLevel::Ram), Some(true)))
        .count();
    // The warnings are of seeded addresses that fall in a kernel of which there is no map.
    let (report, _) = perf_with_warnings("mem report --stdio --sort mem", &bytes);
    let remote = report
        .lines()
        .filter(|line| line.contains("Remote") && line.contains("RAM"));
    let samples = remote.map(|line| {
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<usize>()
            .unwrap()
    });
    assert!(ours > 0);
    assert_eq!(samples.sum::<usize>(), ours, "{report}");
}
