//! What served a load, and how the kernel says so in `perf_mem_data_src`.

use serde::Serialize;

use super::registers::{Caps, OpData2};
use crate::record::mem::data_src::*;

/// What served a load that left the core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DataSource {
    /// L3 or another core's cache in this core complex. From Zen 4.
    LocalCache,
    /// Another core complex of this node. From Zen 4.
    NearCache,
    /// Either of those two. Before Zen 4.
    NodeCache,
    /// A cache of another node.
    FarCache,
    Dram,
    Pmem,
    Io,
    Cxl,
    PeerAgent,
}

impl DataSource {
    /// `None` for "no status" and for reserved codes.
    pub(super) fn new(data2: OpData2, caps: Caps) -> Option<Self> {
        Some(match (data2.source(caps), caps.zen4()) {
            (1, true) => Self::LocalCache,
            (2, true) => Self::NearCache,
            (2, false) => Self::NodeCache,
            (3, _) => Self::Dram,
            (4, false) | (5, true) => Self::FarCache,
            (6, true) => Self::Pmem,
            (7, _) => Self::Io,
            (8, true) => Self::Cxl,
            (12, true) => Self::PeerAgent,
            _ => return None,
        })
    }

    pub(super) fn is_cache(self) -> bool {
        use DataSource::*;
        matches!(self, LocalCache | NearCache | NodeCache | FarCache)
    }

    pub(super) fn level(self, remote_node: bool) -> Option<u64> {
        const FAR: u64 = REMOTE | HOPS_OTHER_NODE;
        const NEAR_CACHE: u64 = LVL_HIT | LVL_REMOTE_CACHE_1 | NUM_ANY_CACHE | HOPS_SAME_NODE;
        let distance = if remote_node { FAR } else { 0 };
        Some(match self {
            Self::LocalCache => LVL_HIT | LVL_L3 | NUM_L3,
            Self::NearCache => NEAR_CACHE | REMOTE,
            Self::NodeCache => NEAR_CACHE | LVL_L3,
            Self::FarCache => LVL_HIT | LVL_REMOTE_CACHE_2 | NUM_ANY_CACHE | FAR,
            Self::Dram if remote_node => LVL_HIT | LVL_REMOTE_RAM_1 | NUM_RAM | FAR,
            Self::Dram => LVL_HIT | LVL_LOCAL_RAM | NUM_RAM,
            Self::Pmem => NUM_PMEM | distance,
            Self::Cxl => NUM_CXL | distance,
            Self::Io => LVL_HIT | LVL_IO | NUM_IO,
            Self::PeerAgent => return None,
        })
    }
}
