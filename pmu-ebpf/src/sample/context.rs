//! What the kernel hands a program at an overflow.

use core::ffi::c_void;

use aya_ebpf::bindings::BPF_F_USER_STACK;
use aya_ebpf::helpers::generated::{bpf_get_stack, bpf_probe_read_kernel};
use pmu_common::ring::{Access, IbsPayload, MAX_FRAMES};

use crate::kernel::read;

/// Positions in `pt_regs`, in words.
#[cfg(bpf_target_arch = "x86_64")]
pub mod registers {
    pub const IP: usize = 16;
    pub const SP: usize = 19;
    pub const COUNT: usize = 21;
}

#[cfg(bpf_target_arch = "aarch64")]
pub mod registers {
    pub const IP: usize = 32;
    pub const SP: usize = 31;
    pub const COUNT: usize = 34;
}

/// The real context is three pointers: to the registers, `perf_sample_data` and `perf_event`.
const DATA_POINTER: u64 = 8;
const EVENT_POINTER: u64 = 16;
/// What an event's count of interrupts is set to when it is throttled.
const THROTTLED: u64 = u64::MAX;
const PERF_SAMPLE_RAW: u64 = 1 << 10;

#[derive(Clone, Copy)]
pub enum Stack {
    Kernel = 0,
    User = BPF_F_USER_STACK as isize,
}

/// A `bpf_perf_event_data`: the registers, then the period.
#[derive(Clone, Copy)]
pub struct Overflow(pub *mut c_void);

impl Overflow {
    #[inline(always)]
    fn word(self, index: usize) -> u64 {
        // SAFETY: the verifier checks the offset, and rewrites the load.
        unsafe { self.0.cast::<u64>().add(index).read_volatile() }
    }

    #[inline(always)]
    pub fn ip(self) -> u64 {
        self.word(registers::IP)
    }

    #[inline(always)]
    pub fn period(self) -> u64 {
        self.word(registers::COUNT)
    }

    /// Fills `frames`, and returns the bytes used or an error below 0.
    #[inline(always)]
    pub fn stack(self, stack: Stack, frames: &mut [u64; MAX_FRAMES]) -> i64 {
        // SAFETY: the pointer and the size are those of one array.
        unsafe {
            bpf_get_stack(
                self.0,
                frames.as_mut_ptr().cast(),
                size_of_val(frames) as u32,
                stack as u64,
            )
        }
    }

    /// The address of `perf_sample_data`, which the context's public face does not show.
    #[inline(always)]
    fn data(self) -> u64 {
        read(self.0 as u64, DATA_POINTER)
    }

    /// Whether the kernel will stop the event after this overflow, until the next tick.
    #[inline(always)]
    pub fn throttles(self) -> bool {
        let event = read(self.0 as u64, EVENT_POINTER);
        read::<u64>(event, config!(offsets.event_hw_interrupts)) == THROTTLED
    }

    #[inline(always)]
    pub fn access(self, access: &mut Access) {
        let data = self.data();
        access.filled = read(data, config!(offsets.data_sample_flags));
        access.addr = read(data, config!(offsets.data_addr));
        access.phys_addr = read(data, config!(offsets.data_phys_addr));
        access.weight = read(data, config!(offsets.data_weight));
        access.data_src = read(data, config!(offsets.data_src));
    }

    #[inline(always)]
    pub fn ibs(self, payload: &mut IbsPayload) {
        const ROOM: u32 = (size_of::<IbsPayload>() - size_of::<u32>()) as u32;
        let data = self.data();
        let filled: u64 = read(data, config!(offsets.data_sample_flags));
        let raw = if filled & PERF_SAMPLE_RAW == 0 {
            0
        } else {
            read(data, config!(offsets.data_raw))
        };
        payload.len = read::<u32>(raw, config!(offsets.raw_frag_size)).min(ROOM);
        let source: u64 = read(raw, config!(offsets.raw_frag_data));
        // SAFETY: `ROOM` bytes lie between `caps` and the end of the payload. The driver's buffer
        // has that size too, whatever part of it is valid.
        unsafe { bpf_probe_read_kernel((&raw mut payload.caps).cast(), ROOM, source as *const _) };
    }
}
