//! Sums of IBS fetch samples.

use serde::Serialize;

use super::accesses::Latencies;
use crate::record::IbsFetch;

/// The instruction fetches of one function. A miss that the CPU never told of is `None`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Fetches {
    pub samples: u64,
    pub aborted: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op_cache_misses: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub icache_misses: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub l2_misses: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub l3_misses: Option<u64>,
    pub l1_tlb_misses: u64,
    pub l2_tlb_misses: u64,
    pub latency: Latencies,
}

impl Fetches {
    pub fn add(&mut self, fetch: &IbsFetch, period: u64) {
        self.samples += 1;
        self.aborted += u64::from(!fetch.completed);
        self.l1_tlb_misses += u64::from(fetch.l1_tlb_miss);
        self.l2_tlb_misses += u64::from(fetch.l2_tlb_miss);
        self.latency.add(fetch.latency.into(), period);
        for (misses, missed) in [
            (&mut self.op_cache_misses, fetch.op_cache_miss),
            (&mut self.icache_misses, fetch.icache_miss),
            (&mut self.l2_misses, fetch.l2_miss),
            (&mut self.l3_misses, fetch.l3_miss),
        ] {
            if let Some(missed) = missed {
                *misses.get_or_insert(0) += u64::from(missed);
            }
        }
    }
}
