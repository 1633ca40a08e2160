//! A sampled memory access, in the same terms for every CPU.

pub(crate) mod data_src;

use std::fmt;

use serde::Serialize;

use self::data_src::*;
use super::{Address, Sample, Weight};

/// One sampled access. What the CPU did not tell is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Mem {
    /// What the instruction did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op: Option<MemOp>,
    /// The virtual address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub addr: Option<Address>,
    /// The physical address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phys_addr: Option<Address>,
    /// The cycles that it waited. IBS tells this only for loads that missed L1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency: Option<u64>,
    /// What served it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level: Option<MemLevel>,
    /// The level that it missed, where the CPU does not say what served it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed: Option<MemLevel>,
    /// Whether another NUMA node served it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tlb: Option<Tlb>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) snoop: Option<Snoop>,
    /// Whether it was known to be atomic.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub locked: bool,
    /// The `perf_mem_data_src` that the fields above came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) data_src: Option<Address>,
}

/// The kind of a memory access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MemOp {
    /// A load, or an instruction that both loads and stores.
    Load,
    /// A store.
    Store,
    /// A prefetch.
    Prefetch,
    /// An instruction fetch.
    Exec,
}

/// A part of the memory hierarchy, nearest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum MemLevel {
    /// The first-level data cache.
    L1,
    /// A fill buffer: the line was already on its way.
    Lfb,
    /// The second-level cache.
    L2,
    /// The core's own third-level cache.
    L3,
    /// Another core's cache, or a cache beyond L3.
    Cache,
    /// Main memory.
    Ram,
    /// Persistent memory.
    Pmem,
    /// CXL memory.
    Cxl,
    /// A device.
    Io,
    /// Memory that is mapped uncached.
    Uncached,
}

/// Where an address's translation was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Tlb {
    L1,
    L2,
    /// In one of the two.
    #[serde(rename = "hit")]
    Hit,
    #[serde(rename = "miss")]
    Miss,
}

/// What other caches answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Snoop {
    None,
    Miss,
    Hit,
    /// One held the line modified.
    Hitm,
    Forward,
    Peer,
}

impl Mem {
    /// The access that a sample's own fields describe.
    pub(super) fn of(sample: &Sample) -> Option<Self> {
        Self::new(
            sample.addr,
            sample.phys_addr,
            sample.weight,
            sample.data_src,
        )
    }

    /// `None` if nothing speaks of an access. The kernel writes 0 for what it does not know.
    pub(super) fn new(
        addr: Option<Address>,
        phys_addr: Option<Address>,
        weight: Option<Weight>,
        data_src: Option<u64>,
    ) -> Option<Self> {
        let bits = data_src.unwrap_or(0);
        let place = place(bits);
        let missed = bits & (LVL_HIT | LVL_MISS) == LVL_MISS;
        let level = place.filter(|_| !missed);
        let mem = Self {
            op: op(bits),
            addr: addr.filter(|addr| addr.0 != 0),
            phys_addr: phys_addr.filter(|addr| addr.0 != 0),
            latency: weight.map(|w| w.latency).filter(|&cycles| cycles != 0),
            level,
            missed: place.filter(|_| missed),
            remote: level.and_then(|level| remote(bits, level)),
            tlb: tlb(bits),
            snoop: snoop(bits),
            locked: bits & LOCKED != 0,
            data_src: None,
        };
        let described = mem.op.is_some() || place.is_some();
        (described || mem.addr.is_some() || mem.phys_addr.is_some()).then_some(Self {
            data_src: described.then_some(Address(bits)),
            ..mem
        })
    }
}

/// The meaning of the first entry that shares a bit with `bits`.
fn first<T: Copy>(bits: u64, meanings: &[(u64, T)]) -> Option<T> {
    let found = meanings.iter().find(|(mask, _)| bits & mask != 0);
    found.map(|&(_, meaning)| meaning)
}

fn op(bits: u64) -> Option<MemOp> {
    let ops = [
        (OP_LOAD, MemOp::Load),
        (OP_STORE, MemOp::Store),
        (OP_PREFETCH, MemOp::Prefetch),
        (OP_EXEC, MemOp::Exec),
    ];
    first(bits, &ops)
}

/// The level that was hit or missed: by number if there is one, else by the older bits.
fn place(bits: u64) -> Option<MemLevel> {
    use MemLevel::*;
    let by_bits = [
        (LVL_REMOTE_CACHE_1 | LVL_REMOTE_CACHE_2, Cache),
        (LVL_L1, L1),
        (LVL_LFB, Lfb),
        (LVL_L2, L2),
        (LVL_L3, L3),
        (LVL_LOCAL_RAM | LVL_REMOTE_RAM_1 | LVL_REMOTE_RAM_2, Ram),
        (LVL_IO, Io),
        (LVL_UNCACHED, Uncached),
    ];
    Some(match bits & NUM {
        // Intel's driver numbers remote memory as L3, before Skylake and on small cores.
        NUM_L3 if bits & LVL_REMOTE_RAM_1 != 0 => Ram,
        NUM_L1 | NUM_L2 | NUM_L3 if bits & REMOTE != 0 => Cache,
        NUM_L0 | NUM_L1 => L1,
        NUM_LFB | NUM_L2_MISS_BUFFER => Lfb,
        NUM_L2 => L2,
        NUM_L3 => L3,
        NUM_L4 | NUM_MEMORY_SIDE_CACHE | NUM_ANY_CACHE => Cache,
        NUM_RAM => Ram,
        NUM_PMEM => Pmem,
        NUM_CXL => Cxl,
        NUM_IO => Io,
        NUM_UNCACHED => Uncached,
        _ => return first(bits, &by_bits),
    })
}

fn remote(bits: u64, level: MemLevel) -> Option<bool> {
    let far =
        REMOTE | LVL_REMOTE_RAM_1 | LVL_REMOTE_RAM_2 | LVL_REMOTE_CACHE_1 | LVL_REMOTE_CACHE_2;
    // perf calls another core complex of this node remote too. Before there were hops, AMD's
    // driver said "somewhere in this node" by naming both L3 and a remote cache.
    let near = LVL_L3 | LVL_REMOTE_CACHE_1;
    let same_node = bits & HOPS == HOPS_SAME_NODE || bits & (near | REMOTE) == near;
    let remote = bits & far != 0 && !same_node;
    (remote || !matches!(level, MemLevel::Io | MemLevel::Uncached)).then_some(remote)
}

fn tlb(bits: u64) -> Option<Tlb> {
    if bits & TLB_HIT == 0 {
        return (bits & TLB_MISS != 0).then_some(Tlb::Miss);
    }
    Some(match bits & (TLB_L1 | TLB_L2) {
        TLB_L1 => Tlb::L1,
        TLB_L2 => Tlb::L2,
        _ => Tlb::Hit,
    })
}

fn snoop(bits: u64) -> Option<Snoop> {
    let answers = [
        (SNOOP_HITM, Snoop::Hitm),
        (SNOOP_PEER, Snoop::Peer),
        (SNOOP_FORWARD, Snoop::Forward),
        (SNOOP_HIT, Snoop::Hit),
        (SNOOP_MISS, Snoop::Miss),
        (SNOOP_NONE, Snoop::None),
    ];
    first(bits, &answers)
}

impl fmt::Display for MemLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::L1 => "L1",
            Self::Lfb => "LFB",
            Self::L2 => "L2",
            Self::L3 => "L3",
            Self::Cache => "cache",
            Self::Ram => "RAM",
            Self::Pmem => "PMEM",
            Self::Cxl => "CXL",
            Self::Io => "IO",
            Self::Uncached => "uncached",
        })
    }
}

impl Serialize for MemLevel {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn level(bits: u64) -> (Option<MemLevel>, Option<MemLevel>, Option<bool>) {
        let mem = Mem::new(None, None, None, Some(OP_LOAD | bits)).unwrap();
        (mem.level, mem.missed, mem.remote)
    }

    /// Old kernels' bits and new kernels' numbers name the same places.
    #[test]
    fn both_encodings_agree() {
        use MemLevel::*;
        let cases = [
            (LVL_L2, NUM_L2, L2, false),
            (LVL_LFB, NUM_LFB, Lfb, false),
            (LVL_LOCAL_RAM, NUM_RAM, Ram, false),
            (LVL_REMOTE_RAM_1, NUM_RAM | REMOTE, Ram, true),
            (
                LVL_REMOTE_RAM_1 | NUM_L3 | REMOTE,
                NUM_RAM | REMOTE,
                Ram,
                true,
            ),
            (LVL_REMOTE_CACHE_1, NUM_L3 | REMOTE, Cache, true),
            (
                LVL_L3 | LVL_REMOTE_CACHE_1,
                NUM_ANY_CACHE | HOPS_SAME_NODE,
                Cache,
                false,
            ),
        ];
        for (old, new, place, remote) in cases {
            for bits in [LVL_HIT | old, LVL_HIT | old | NUM_NA, new] {
                assert_eq!(level(bits), (Some(place), None, Some(remote)), "{bits:#x}");
            }
        }
    }

    /// A level that was missed is not given as the one that served.
    #[test]
    fn a_miss_is_no_level() {
        assert_eq!(
            level(LVL_MISS | LVL_L3 | NUM_L3),
            (None, Some(MemLevel::L3), None)
        );
    }

    /// The kernel's defaults are no access, and an address alone is one.
    #[test]
    fn defaults_are_no_access() {
        let with = |addr| Mem::new(Some(Address(addr)), None, None, Some(NOT_AVAILABLE));
        assert_eq!(with(0), None);
        assert_eq!(
            serde_json::json!(with(0x10)),
            serde_json::json!({"addr": "0x10"})
        );
    }
}
