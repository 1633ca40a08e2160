//! The load or store of a tagged op.

use serde::Serialize;

use super::registers::{Caps, Errata, OpData2, OpData3};
use super::source::DataSource;
use super::{GIB, KIB, MIB};
use crate::record::Address;
use crate::record::mem::data_src::*;

/// What IBS saw of a load or store. What is not valid is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Access {
    pub load: bool,
    pub store: bool,
    pub prefetch: bool,
    pub locked: bool,
    pub misaligned: bool,
    pub uncached: bool,
    pub write_combining: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dcache_miss: Option<bool>,
    /// It missed a line that was already on its way.
    pub no_miss_buffer: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub l2_miss: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_requests: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub miss_latency: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<DataSource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_node: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hit_state: Option<HitState>,
    #[serde(flatten)]
    pub translation: Option<Translation>,
    /// These reach JSON through `mem`.
    #[serde(skip)]
    pub perf: PerfFields,
}

/// The state of a line in the cache that served it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HitState {
    Modified,
    Owned,
}

/// How the data address was translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Translation {
    pub l1_tlb_miss: bool,
    pub l2_tlb_miss: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tlb_refill_latency: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_size: Option<u32>,
}

/// What the kernel's driver would put in a sample for this access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerfFields {
    pub addr: Option<Address>,
    pub phys_addr: Option<Address>,
    pub latency: Option<u32>,
    pub data_src: u64,
}

impl Access {
    /// `None` if the op touched no memory: the other registers then hold an earlier op's values.
    pub(super) fn decode(
        data2: OpData2,
        data3: OpData3,
        [addr, phys_addr]: [Address; 2],
        caps: Caps,
        errata: Errata,
    ) -> Option<Self> {
        if !data3.load() && !data3.store() {
            return None;
        }
        // Erratum 1293 spoils DATA2, the L2 miss and the open requests.
        let spoilt = errata.early_zen3 && (data3.no_miss_buffer() || data3.prefetch());
        let source = DataSource::new(data2, caps).filter(|_| !spoilt);
        let l2_miss = (!spoilt).then_some(data3.l2_miss());
        let hit_state = match data2.owned() {
            _ if errata.no_hit_state => None,
            true => Some(HitState::Owned),
            false => Some(HitState::Modified),
        };
        let latency = (data3.load() && data3.dcache_miss()).then_some(data3.miss_latency());
        let translation = Translation::decode(data3, caps);

        // The cache fields mean nothing for an uncached access, and DATA2 speaks only of loads
        // that left the core.
        let cached = !data3.uncached() || source == Some(DataSource::Io);
        let left_core = cached && data3.load() && data3.dcache_miss() && l2_miss == Some(true);
        let source = source.filter(|_| left_core);
        let mut access = Self {
            load: data3.load(),
            store: data3.store(),
            prefetch: data3.prefetch(),
            locked: data3.locked(),
            misaligned: data3.misaligned(),
            uncached: data3.uncached(),
            write_combining: data3.write_combining(),
            width: data3.width(),
            dcache_miss: cached.then_some(data3.dcache_miss()),
            no_miss_buffer: data3.no_miss_buffer(),
            l2_miss: l2_miss.filter(|_| cached),
            open_requests: (!spoilt).then_some(data3.open_requests()),
            miss_latency: latency.filter(|_| cached),
            source,
            remote_node: source.map(|_| data2.remote_node()),
            hit_state: hit_state.filter(|_| source.is_some_and(DataSource::is_cache)),
            translation,
            perf: PerfFields {
                addr: data3.addr_valid().then_some(addr),
                phys_addr: data3.phys_valid().then_some(phys_addr),
                latency,
                data_src: 0,
            },
        };
        access.perf.data_src = data_src(&access, caps);
        Some(access)
    }
}

impl Translation {
    fn decode(data3: OpData3, caps: Caps) -> Option<Self> {
        let page_size = if caps.page_size_field() {
            let sizes = [4 * KIB, 2 * MIB, GIB];
            sizes.get(data3.page_size() as usize).copied()
        } else if data3.l1_tlb_1g() || data3.l2_tlb_1g() {
            Some(GIB)
        } else if data3.l1_tlb_2m() || data3.l2_tlb_2m() {
            Some(2 * MIB)
        } else {
            // These bits tell of hits, so after a walk their absence says nothing.
            (!(data3.l1_tlb_miss() && data3.l2_tlb_miss())).then_some(4 * KIB)
        };
        let valid = data3.addr_valid() && (data3.phys_valid() || !caps.page_size_field());
        valid.then_some(Self {
            l1_tlb_miss: data3.l1_tlb_miss(),
            l2_tlb_miss: data3.l2_tlb_miss(),
            tlb_refill_latency: data3.l1_tlb_miss().then_some(data3.tlb_refill_latency()),
            page_size,
        })
    }
}

/// The `perf_mem_data_src` of an access.
fn data_src(access: &Access, caps: Caps) -> u64 {
    let op = if access.load { OP_LOAD } else { OP_STORE };
    let served = access
        .source
        .and_then(|source| source.level(access.remote_node == Some(true)));
    let level = match (access.dcache_miss, access.l2_miss, served) {
        (None, ..) => LVL_HIT | LVL_UNCACHED | NUM_UNCACHED,
        (Some(false), ..) => LVL_HIT | LVL_L1 | NUM_L1,
        (_, Some(false), _) => LVL_HIT | LVL_L2 | NUM_L2,
        (.., Some(level)) => level,
        _ if access.no_miss_buffer => LVL_HIT | LVL_LFB | NUM_LFB,
        _ => LVL_NA | NUM_NA,
    };
    // Before Zen 4 the hit state is defined only for a cache of this node.
    let modified = access.hit_state == Some(HitState::Modified)
        && (caps.zen4() || access.source == Some(DataSource::NodeCache));
    let snoop = if modified { SNOOP_HITM } else { SNOOP_NA };
    let lock = if access.locked { LOCKED } else { LOCK_NA };
    let tlb = match access.translation {
        None => TLB_NA,
        Some(tlb) if !tlb.l1_tlb_miss => TLB_L1 | TLB_HIT,
        Some(tlb) if !tlb.l2_tlb_miss => TLB_L2 | TLB_HIT,
        Some(_) => TLB_L2 | TLB_MISS,
    };
    op | level | snoop | lock | tlb
}
