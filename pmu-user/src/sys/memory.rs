//! Hints about memory, for the CPU and for the allocator.

pub const CACHE_LINE: usize = 64;

/// Has the line at `address` brought into the cache, without waiting for it.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prefetcht1 [{0}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{0}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
}

/// Gives freed memory back to the system, which glibc does not do by itself below a live block.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only blocks that are free.
    unsafe {
        libc::malloc_trim(0);
    }
}
