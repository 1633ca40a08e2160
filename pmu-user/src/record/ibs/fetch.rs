//! A tagged instruction fetch.

use serde::Serialize;

use super::registers::{Errata, FetchCtl, Payload};
use super::{GIB, KIB, MIB};
use crate::record::Address;

/// What IBS saw of one instruction fetch. What is not valid is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IbsFetch {
    /// The virtual address.
    pub addr: Address,
    /// The physical address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phys_addr: Option<Address>,
    /// Cycles until the bytes were delivered or the fetch was abandoned.
    pub latency: u32,
    /// Whether they were delivered.
    pub completed: bool,
    /// Whether it missed the op cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op_cache_miss: Option<bool>,
    /// Whether it missed the instruction cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub icache_miss: Option<bool>,
    /// Whether it missed L2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub l2_miss: Option<bool>,
    /// Whether it missed L3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub l3_miss: Option<bool>,
    /// Whether it missed the first-level TLB.
    pub l1_tlb_miss: bool,
    /// Whether it missed the second-level TLB.
    pub l2_tlb_miss: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tlb_refill_latency: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) page_size: Option<u32>,
    pub(crate) max_count: u32,
    pub(crate) count: u32,
    pub(crate) randomized: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) l3_miss_only: Option<bool>,
    pub(crate) ctl: Address,
}

impl IbsFetch {
    pub(super) fn decode(payload: &Payload, errata: Errata) -> Option<Self> {
        let caps = payload.caps;
        let ctl = FetchCtl(payload.register(0)?);
        let (addr, phys_addr) = (payload.register(1)?, payload.register(2)?);
        // Erratum 1197: a sample at address 0 is stale.
        if !ctl.valid() || (errata.early_zen3 && addr == 0) {
            return None;
        }
        // Erratum 1347.
        let page_sizes: &[u32] = if errata.early_zen3 {
            &[4 * KIB, 16 * KIB, 2 * MIB, GIB]
        } else {
            &[4 * KIB, 2 * MIB, GIB]
        };
        let page_size = page_sizes.get(ctl.page_size() as usize).copied();
        let extended = payload.register(3).filter(|_| caps.fetch_extended());
        Some(Self {
            addr: Address(addr),
            phys_addr: ctl.phys_valid().then_some(Address(phys_addr)),
            latency: ctl.latency(),
            completed: ctl.completed(),
            op_cache_miss: caps.zen4().then_some(ctl.op_cache_miss()),
            // Erratum 1238.
            icache_miss: (!errata.early_zen3).then_some(ctl.icache_miss()),
            l2_miss: ctl.completed().then_some(ctl.l2_miss()),
            l3_miss: caps.zen4().then_some(ctl.l3_miss()),
            l1_tlb_miss: ctl.l1_tlb_miss(),
            l2_tlb_miss: ctl.l2_tlb_miss(),
            tlb_refill_latency: extended.map(|register| register as u16),
            page_size: page_size.filter(|_| ctl.phys_valid()),
            max_count: ctl.max_count(),
            count: ctl.count(),
            randomized: ctl.randomized(),
            l3_miss_only: caps.zen4().then_some(ctl.l3_miss_only()),
            ctl: Address(ctl.0),
        })
    }
}
