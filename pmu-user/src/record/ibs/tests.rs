//! Decoding of IBS registers.

use pmu_common::memory::{MemFilter, Ops};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::registers::*;
use super::*;
use crate::record::{EventInfo, MemOp};

const ZEN2: (u32, u32, u32) = (0x17, 0x31, 0x3ff);
const ZEN3: (u32, u32, u32) = (0x19, 0x01, 0x3ff);
const ZEN4: (u32, u32, u32) = (0x19, 0x11, 0xbff);
const ZEN5: (u32, u32, u32) = (0x1a, 0x02, 0x8_1bff);

const OP_VALID: u64 = 0x6_0000;
const FETCH_VALID: u64 = 3 << 48;
/// A load with both addresses that missed L1 and L2, and waited 300 cycles.
const MISS: u64 = 300 << 32 | 1 << 20 | 3 << 17 | 1 << 7 | 1;

fn shared(file: &str) -> Option<Vec<u8>> {
    Some(std::fs::read(pmu_tests::test_data(&format!("ibs/{file}"))?).unwrap())
}

fn stream(
    pmu: &str,
    (family, model, caps): (u32, u32, u32),
    registers: &[u64],
) -> (Header, Sample) {
    let mut header = Header::default();
    header.events.push(EventInfo {
        pmu: pmu.into(),
        ..EventInfo::default()
    });
    header.host.cpu_id = CpuId::X86 {
        vendor: Vendor::Amd,
        family,
        model,
        stepping: 0,
    };
    let mut sample = Sample::default();
    sample.raw.extend(caps.to_le_bytes());
    sample
        .raw
        .extend(registers.iter().flat_map(|register| register.to_le_bytes()));
    (header, sample)
}

fn decoded(pmu: &str, cpu: (u32, u32, u32), registers: &[u64]) -> Value {
    let (header, sample) = stream(pmu, cpu, registers);
    json!(sample.decode(&header))
}

fn op(cpu: (u32, u32, u32), data2: u64, data3: u64) -> Value {
    decoded(
        "ibs_op",
        cpu,
        &[OP_VALID, 0x400, 0, data2, data3, 0x7000, 0x9000, 0],
    )
}

/// The field that perf prints under `name`. `None` for the enable bits, which nothing reads.
fn published(register: &str, raw: u64, name: &str) -> Option<u32> {
    let (fetch, ctl, data, data2, data3) = (
        FetchCtl(raw),
        OpCtl(raw),
        OpData(raw),
        OpData2(raw),
        OpData3(raw),
    );
    Some(match (register == "ibs_fetch_ctl", name) {
        (_, "En") => return None,
        (true, "MaxCnt") => fetch.max_count(),
        (true, "Val") => fetch.valid().into(),
        (true, "L2Miss") => fetch.l2_miss().into(),
        (true, "L3MissOnly") => fetch.l3_miss_only().into(),
        (_, "Cnt") => fetch.count(),
        (_, "Lat") => fetch.latency(),
        (_, "Comp") => fetch.completed().into(),
        (_, "IcMiss") => fetch.icache_miss().into(),
        (_, "PhyAddrValid") => fetch.phys_valid().into(),
        (_, "L1TlbPgSz") => fetch.page_size(),
        (_, "L1TlbMiss") => fetch.l1_tlb_miss().into(),
        (_, "L2TlbMiss") => fetch.l2_tlb_miss().into(),
        (_, "RandEn") => fetch.randomized().into(),
        (_, "FetchOcMiss") => fetch.op_cache_miss().into(),
        (_, "FetchL3Miss") => fetch.l3_miss().into(),
        (_, "IbsItlbRefillLat") => {
            let fetch = decoded("ibs_fetch", ZEN2, &[FETCH_VALID, 1, 0, raw]);
            fetch["ibs"]["tlb_refill_latency"].as_u64().unwrap() as u32
        }
        (_, "MaxCnt") => ctl.max_count(),
        (_, "Val") => ctl.valid().into(),
        (_, "L3MissOnly") => ctl.l3_miss_only().into(),
        (_, "CntCtl") => ctl.counts_ops().into(),
        (_, "CurCnt") => ctl.count(),
        (_, "CompToRetCtr") => data.completion_to_retire(),
        (_, "TagToRetCtr") => data.tag_to_retire(),
        (_, "BrnRet") => data.branch().into(),
        (_, "RipInvalid") => data.rip_invalid().into(),
        (_, "BrnFuse") => data.fused().into(),
        (_, "Microcode") => data.microcode().into(),
        (_, "CacheHitSt") => data2.owned().into(),
        (_, "RmtNode") => data2.remote_node().into(),
        (_, "DataSrc") => data2.source(Caps(ZEN4.2.into())),
        (_, "LdOp") => data3.load().into(),
        (_, "StOp") => data3.store().into(),
        (_, "DcL1TlbMiss") => data3.l1_tlb_miss().into(),
        (_, "DcL2TlbMiss") => data3.l2_tlb_miss().into(),
        (_, "DcL1TlbHit2M") => data3.l1_tlb_2m().into(),
        (_, "DcL1TlbHit1G") => data3.l1_tlb_1g().into(),
        (_, "DcL2TlbHit2M") => data3.l2_tlb_2m().into(),
        (_, "DcL2TlbHit1G") => data3.l2_tlb_1g().into(),
        (_, "DcMiss") => data3.dcache_miss().into(),
        (_, "DcMisAcc") => data3.misaligned().into(),
        (_, "DcWcMemAcc") => data3.write_combining().into(),
        (_, "DcUcMemAcc") => data3.uncached().into(),
        (_, "DcLockedOp") => data3.locked().into(),
        (_, "DcMissNoMabAlloc") => data3.no_miss_buffer().into(),
        (_, "DcLinAddrValid") => data3.addr_valid().into(),
        (_, "DcPhyAddrValid") => data3.phys_valid().into(),
        (_, "L2Miss") => data3.l2_miss().into(),
        (_, "SwPf") => data3.prefetch().into(),
        (_, "OpMemWidthBytes") => data3.width().unwrap(),
        (_, "OpDcMissOpenMemReqs") => data3.open_requests(),
        (_, "DcMissLat") => data3.miss_latency(),
        (_, "TlbRefillLat") => data3.tlb_refill_latency(),
        _ => panic!("{name} is not known"),
    })
}

/// Every published field of every register has its published value, and each published address
/// comes out of a whole sample.
#[test]
fn published_registers_decode() {
    let Some(table) = shared("registers.tsv") else {
        return;
    };
    let table = String::from_utf8(table).unwrap();
    let rows: Vec<Vec<_>> = table
        .lines()
        .skip(1)
        .map(|row| row.split('\t').collect())
        .collect();
    let raw = |row: &[&str]| u64::from_str_radix(row[2], 16).unwrap();
    let mut checked = 0;
    for row in &rows {
        for (name, value) in row[3]
            .split_whitespace()
            .filter_map(|field| field.split_once('='))
        {
            if let Some(ours) = published(row[1], raw(row), name) {
                assert_eq!(ours.to_string(), value, "{name} of {row:?}");
                checked += 1;
            }
        }
        let of_source = |register: &str| {
            let found = rows
                .iter()
                .find(|other| other[0] == row[0] && other[1] == register);
            found.map_or(0, |other| raw(other))
        };
        let fetch = ["ibs_fetch_ctl", "IbsFetchLinAd", "IbsFetchPhysAd"].map(of_source);
        let op = [
            "ibs_op_ctl",
            "IbsOpRip",
            "ibs_op_data",
            "ibs_op_data2",
            "ibs_op_data3",
            "IbsDCLinAd",
            "IbsDCPhysAd",
        ];
        let (fetch, op) = (
            decoded("ibs_fetch", ZEN4, &fetch),
            decoded("ibs_op", ZEN4, &op.map(of_source)),
        );
        let address = match row[1] {
            "IbsFetchLinAd" => &fetch["ibs"]["addr"],
            "IbsFetchPhysAd" => &fetch["ibs"]["phys_addr"],
            "IbsOpRip" => &op["ibs"]["rip"],
            "IbsDCLinAd" => &op["mem"]["addr"],
            "IbsDCPhysAd" => &op["mem"]["phys_addr"],
            _ => continue,
        };
        assert_eq!(*address, format!("{:#x}", raw(row)));
        checked += 1;
    }
    assert!(checked > 150, "{checked}");
}

/// The two records from a real machine decode as perf prints them. The op is no memory access,
/// though its source and address registers are not 0.
#[test]
fn real_records_decode() {
    let real = |pmu| {
        let record = shared(&format!("real-record-{pmu}.bin"))?;
        let (header, mut sample) = stream(pmu, ZEN2, &[]);
        sample.raw = record[60..].to_vec();
        Some(json!(sample.decode(&header)))
    };
    let (Some(op), Some(fetch)) = (real("ibs_op"), real("ibs_fetch")) else {
        return;
    };
    let expected = json!({"ibs": {"kind": "op", "rip": "0x7fffecd43aef", "tag_to_retire": 7,
        "completion_to_retire": 2, "microcode": true, "fused": false, "max_count": 468_096,
        "count": 83, "counts_ops": false, "ctl": "0x5300067248", "data": "0x10000070002",
        "data2": "0x22", "data3": "0x0"}});
    assert_eq!(op, expected);
    let expected = json!({"ibs": {"kind": "fetch", "addr": "0xdee91a", "latency": 190,
        "completed": true, "icache_miss": false, "l2_miss": false, "l1_tlb_miss": false,
        "l2_tlb_miss": false, "tlb_refill_latency": 0, "max_count": 35_040, "count": 35_040,
        "randomized": false, "ctl": "0x700be088e088e"}});
    assert_eq!(fetch, expected);
}

/// Each source code gives its level, before and after Zen 4 gave the codes new meanings.
#[test]
fn sources_become_levels() {
    let cases = [
        (ZEN2, 0x01, json!([null, null, null])),
        (ZEN2, 0x02, json!(["cache", false, "hitm"])),
        (ZEN2, 0x22, json!(["cache", false, null])),
        (ZEN3, 0x02, json!(["cache", false, null])),
        (ZEN2, 0x43, json!(["RAM", false, null])),
        (ZEN2, 0x13, json!(["RAM", true, null])),
        (ZEN2, 0x04, json!(["cache", true, null])),
        (ZEN4, 0x01, json!(["L3", false, "hitm"])),
        (ZEN4, 0x02, json!(["cache", false, "hitm"])),
        (ZEN4, 0x04, json!([null, null, null])),
        (ZEN4, 0x05, json!(["cache", true, "hitm"])),
        (ZEN4, 0x06, json!(["PMEM", false, null])),
        (ZEN4, 0x07, json!(["IO", null, null])),
        (ZEN5, 0x50, json!(["CXL", true, null])),
    ];
    for (cpu, data2, expected) in cases {
        let mem = &op(cpu, data2, MISS)["mem"];
        assert_eq!(
            json!([mem["level"], mem["remote"], mem["snoop"]]),
            expected,
            "{data2:#x}"
        );
    }
    assert_eq!(op(ZEN4, 0x13, MISS)["mem"]["data_src"], "0x103a29082042");
}

/// What a valid bit or an erratum rules out is left out.
#[test]
fn invalid_fields_are_left_out() {
    let shared_miss = |cpu| op(cpu, 3, MISS | 1 << 16);
    assert_eq!(shared_miss(ZEN2)["mem"]["level"], "RAM");
    assert_eq!(shared_miss(ZEN3)["mem"]["level"], "LFB");
    for key in ["l2_miss", "open_requests", "source"] {
        assert!(shared_miss(ZEN3)["ibs"].get(key).is_none(), "{key}");
    }
    let hit = op(ZEN4, 3, 300 << 32 | 1);
    assert_eq!(hit["mem"]["level"], "L1");
    for key in ["addr", "phys_addr", "latency", "tlb"] {
        assert!(hit["mem"].get(key).is_none(), "{key}");
    }
    let page_size = |cpu, bits: u64| op(cpu, 0, MISS | bits)["ibs"]["page_size"].clone();
    assert_eq!(page_size(ZEN4, 1 << 19), GIB);
    assert_eq!(page_size(ZEN5, 1 << 19), 4 * KIB);
    assert_eq!(page_size(ZEN5, 3 << 4), Value::Null);

    let fetch = |cpu, addr| decoded("ibs_fetch", cpu, &[FETCH_VALID | 7 << 51, addr, 0]);
    assert_eq!(fetch(ZEN2, 1)["ibs"]["page_size"], 2 * MIB);
    assert_eq!(fetch(ZEN3, 1)["ibs"]["page_size"], 16 * KIB);
    assert_eq!(fetch(ZEN2, 1)["ibs"]["icache_miss"], true);
    assert_eq!(fetch(ZEN3, 1)["ibs"]["icache_miss"], Value::Null);
    assert_eq!(fetch(ZEN3, 0), json!({}));
    assert_eq!(
        decoded("ibs_op", ZEN4, &[0x2_0000, 1, 0, 3, MISS, 1, 1]),
        json!({})
    );
    assert_eq!(
        decoded("ibs_op", ZEN4, &[OP_VALID, 1, 0, 3, MISS, 1]),
        json!({})
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 2000, ..Default::default() })]

    /// The filled fields alone give the access that the registers give, and the BPF filter keeps
    /// exactly the accesses that match it.
    #[test]
    fn fields_filter_and_registers_agree(
        mut registers: [u64; 8],
        cpu in prop::sample::select(vec![ZEN2, ZEN3, ZEN4, ZEN5]),
        ops in prop::sample::select(vec![Ops::Any, Ops::Load, Ops::Store]),
        least in prop_oneof![Just(0), 0..0xffff_u64],
    ) {
        registers[0] |= OP_VALID;
        let (header, mut sample) = stream("ibs_op", cpu, &registers);
        let mem = sample.decode(&header).mem;
        fill(&mut sample, PmuKind::IbsOp, header.host.cpu_id);
        prop_assert_eq!(Mem::of(&sample), mem);

        let mem = mem.unwrap_or_default();
        let wanted = match ops {
            Ops::Any => true,
            Ops::Load => mem.op == Some(MemOp::Load),
            Ops::Store => mem.op == Some(MemOp::Store),
        };
        let kept = MemFilter::new(ops, least).keeps_ibs_op(registers[4]);
        prop_assert_eq!(kept, wanted && mem.latency.unwrap_or(0) >= least);
    }
}
