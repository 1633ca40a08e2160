//! A sample while it is being put together. Its size is known only at the end, so it cannot be
//! built in the ring.

use aya_ebpf::bindings::{BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::{
    bpf_get_current_task_btf, bpf_probe_read_kernel, bpf_probe_read_user, bpf_ringbuf_output,
    bpf_task_pt_regs,
};
use pmu_common::ring::{MAX_FRAMES, MAX_USER_STACK, REGISTER_WORDS};

use super::context::{Context, Stack, registers};
use crate::maps::{RINGS, SCRATCH, SCRATCH_BYTES, ThisCpu, find};

/// The smallest page. A copy from a process fails as a whole, so it goes a page at a time.
const PAGE: usize = 4096;

pub struct SampleBuffer {
    start: *mut u8,
    len: usize,
}

impl SampleBuffer {
    #[inline(always)]
    pub fn begin(cpu: ThisCpu) -> Option<Self> {
        Some(Self {
            start: find(&SCRATCH, cpu.number)?.as_ptr().cast(),
            len: 0,
        })
    }

    /// Lends the room for a `T` at the end, of which only `used` bytes become part of the sample.
    #[inline(always)]
    pub fn push<T>(&mut self, used: usize) -> Option<&'static mut T> {
        (self.len <= SCRATCH_BYTES - size_of::<T>()).then_some(())?;
        // SAFETY: the room was just checked, only this CPU uses this scratch, and callers ask
        // only for plain integers at multiples of their alignment.
        let room = unsafe { &mut *self.start.add(self.len).cast() };
        self.len += used;
        Some(room)
    }

    /// Adds a stack, and says how many frames it has.
    #[inline(always)]
    pub fn push_frames(&mut self, context: Context, stack: Stack) -> Option<u8> {
        let bytes = context.stack(stack, self.push(0)?).max(0);
        let frames = (bytes as usize / size_of::<u64>()) & MAX_FRAMES;
        self.len += frames * size_of::<u64>();
        Some(frames as u8)
    }

    /// Adds the registers that the process had when it entered the kernel, and its stack.
    #[inline(always)]
    pub fn push_user_state(&mut self) -> Option<()> {
        let saved: &mut [u64; REGISTER_WORDS] = self.push(REGISTER_WORDS * size_of::<u64>())?;
        let size = (registers::COUNT.min(REGISTER_WORDS) * size_of::<u64>()) as u32;
        // SAFETY: the task comes from the kernel, and `saved` has room for `size` bytes.
        unsafe {
            let source = bpf_task_pt_regs(bpf_get_current_task_btf());
            bpf_probe_read_kernel(saved.as_mut_ptr().cast(), size, source as *const _);
        }
        let top = saved[registers::SP] as usize;
        let room: &mut [u8; MAX_USER_STACK + 2 * PAGE] = self.push(0)?;
        let wanted = config!(user_stack_bytes) as usize;
        let first = PAGE - top % PAGE;
        let mut copied = 0;
        for page in 0..=MAX_USER_STACK / PAGE {
            let size = if page == 0 { first } else { PAGE };
            // SAFETY: `copied` is at most a page for each round so far, so `size` bytes fit.
            let failed = unsafe {
                bpf_probe_read_user(
                    room.as_mut_ptr().add(copied).cast(),
                    size as u32,
                    (top + copied) as *const _,
                )
            };
            if failed != 0 {
                break;
            }
            copied += size;
            if copied >= wanted {
                break;
            }
        }
        self.len += copied.min(wanted);
        Some(())
    }

    /// Copies the sample to this CPU's ring, or counts it as lost.
    #[inline(always)]
    pub fn send(self, cpu: ThisCpu) -> Option<()> {
        let since_wakeup = cpu.slot.since_wakeup.get() + self.len as u64;
        let wake = since_wakeup >= config!(wake_bytes);
        cpu.slot
            .since_wakeup
            .set(if wake { 0 } else { since_wakeup });
        let flags = if wake {
            BPF_RB_FORCE_WAKEUP
        } else {
            BPF_RB_NO_WAKEUP
        };
        let sent = find(&RINGS, cpu.number).is_some_and(|ring| {
            // SAFETY: the verifier checks that `len` bytes lie in the scratch.
            unsafe {
                bpf_ringbuf_output(
                    ring.as_ptr(),
                    self.start.cast(),
                    self.len as u64,
                    flags.into(),
                ) == 0
            }
        });
        if !sent {
            cpu.slot.lost.add(1);
        }
        Some(())
    }
}
