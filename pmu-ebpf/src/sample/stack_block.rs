//! Reads the user stack a block at a time. A helper call costs far more than the bytes that it
//! copies, and a block holds several frames.

use core::cell::{Cell, UnsafeCell};

use aya_ebpf::helpers::generated::bpf_probe_read_user;

/// Blocks are aligned, so none spans two pages.
const BYTES: u64 = 512;
/// No block starts here.
const NOWHERE: u64 = 1;

#[repr(C)]
pub struct StackBlock {
    start: Cell<u64>,
    words: UnsafeCell<[u64; BYTES as usize / 8]>,
}

impl StackBlock {
    /// Forgets what an earlier sample read.
    #[inline(always)]
    pub fn clear(&self) {
        self.start.set(NOWHERE);
    }

    /// The aligned word at an address of the running process, unless its page is absent.
    #[inline(always)]
    pub fn read(&self, address: u64) -> Option<u64> {
        address.is_multiple_of(8).then_some(())?;
        let start = address - address % BYTES;
        if self.start.replace(start) != start {
            let words = self.words.get().cast();
            // SAFETY: the helper checks the source, and `words` has this size.
            if unsafe { bpf_probe_read_user(words, BYTES as u32, start as *const _) } != 0 {
                self.clear();
                return None;
            }
        }
        // SAFETY: only this CPU uses the block, and nothing else refers to its words.
        Some(unsafe { (*self.words.get())[(address % BYTES / 8) as usize] })
    }
}
