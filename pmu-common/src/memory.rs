//! Which memory samples are worth their ring space. The BPF programs ask this for each sample.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The operation bits of `perf_mem_data_src`.
const LOAD: u64 = 0x2;
const STORE: u64 = 0x4;

/// The operations that a filter keeps. One that both loads and stores is a load, as in perf.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u64)]
pub enum Ops {
    /// Everything, even what touches no memory.
    #[default]
    Any = 0,
    /// Loads.
    Load = LOAD,
    /// Stores.
    Store = STORE,
}

/// `--mem-op` and `--min-latency`. All zeros keep every sample.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct MemFilter {
    ops: u64,
    min_latency: u64,
}

impl MemFilter {
    /// Keeps every sample.
    pub const ALL: Self = Self::new(Ops::Any, 0);

    /// Keeps `ops` that waited `min_latency` cycles or more. A sample with no latency has 0.
    pub const fn new(ops: Ops, min_latency: u64) -> Self {
        Self {
            ops: ops as u64,
            min_latency,
        }
    }

    /// Whether to keep a sample with this `perf_mem_data_src` and access latency.
    #[inline(always)]
    pub const fn keeps(&self, data_src: u64, latency: u64) -> bool {
        (data_src & self.ops == self.ops) & (latency >= self.min_latency)
    }

    /// Whether to keep an IBS op sample with this `IbsOpData3` register.
    #[inline(always)]
    pub const fn keeps_ibs_op(&self, data3: u64) -> bool {
        let load = data3 & 1;
        let store = (data3 >> 1) & 1 & !load;
        // The latency field is valid only for a load that missed the data cache.
        let has_latency = load & (data3 >> 7);
        let latency = ((data3 >> 32) & 0xffff) * has_latency;
        self.keeps(load * LOAD + store * STORE, latency)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MISS: u64 = 1 << 7;

    /// Each operation filter keeps its own kind, and the empty filter keeps everything.
    #[test]
    fn operations_are_told_apart() {
        let kept = |ops| [0, 1, 2, 3].map(|data3| MemFilter::new(ops, 0).keeps_ibs_op(data3));
        assert_eq!(kept(Ops::Any), [true; 4]);
        assert_eq!(kept(Ops::Load), [false, true, false, true]);
        assert_eq!(kept(Ops::Store), [false, false, true, false]);
    }

    /// The threshold is inclusive, and a stale latency field of a hit or a store is ignored.
    #[test]
    fn only_a_valid_latency_passes() {
        let slow = MemFilter::new(Ops::Any, 100);
        assert!(slow.keeps_ibs_op(100 << 32 | MISS | 1));
        assert!(!slow.keeps_ibs_op(0xffff << 48 | 99 << 32 | MISS | 1));
        assert!(!slow.keeps_ibs_op(500 << 32 | 1));
        assert!(!slow.keeps_ibs_op(500 << 32 | MISS | 2));
    }
}
