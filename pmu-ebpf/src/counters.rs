//! Reading the perf events that userspace has put in slots.

use core::ffi::c_void;
use core::ptr::NonNull;

use aya_ebpf::helpers::generated::bpf_perf_event_read;
use pmu_common::accounting::{Counters, Generation};

use crate::maps::{EVENTS, ThisCpu, find};

/// The helper returns an error as a count just below 2^64.
const FIRST_ERROR: u64 = -4095_i64 as u64;

/// Each CPU's counters in turn, then the uncore boxes.
#[derive(Clone, Copy)]
pub struct Slots(NonNull<c_void>);

impl Slots {
    #[inline(always)]
    pub fn get() -> Option<Self> {
        find(&EVENTS, 0_u32).map(Self)
    }

    /// The events are pinned: they run all the time or read as an error, so they need no times.
    /// That allows the older helper, which is cheaper and which every kernel offers.
    #[inline(always)]
    pub fn read(self, slot: u64) -> Option<u64> {
        // SAFETY: the map is a perf event array, and the helper checks the index.
        let count = unsafe { bpf_perf_event_read(self.0.as_ptr(), slot) };
        (count < FIRST_ERROR).then_some(count)
    }
}

/// The counters that are charged to threads.
pub struct CpuCounters {
    cpu: ThisCpu,
    slots: Slots,
}

impl CpuCounters {
    #[inline(always)]
    pub fn of(cpu: ThisCpu) -> Option<Self> {
        Some(Self {
            cpu,
            slots: Slots::get()?,
        })
    }
}

impl Counters for CpuCounters {
    #[inline(always)]
    fn slots(&self) -> usize {
        config!(counters) as usize
    }

    #[inline(always)]
    fn generation(&self) -> Option<Generation> {
        self.cpu.slot.hotplug.armed()
    }

    #[inline(always)]
    fn read(&self, slot: usize) -> Option<u64> {
        self.slots
            .read(u64::from(self.cpu.number) * config!(counters) + slot as u64)
    }
}
