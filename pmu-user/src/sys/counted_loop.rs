//! A loop whose instructions are known exactly, whatever the compiler does.

/// Retires exactly two instructions, one of them a branch, in each of `rounds`.
pub fn counted_loop(rounds: u64) {
    if rounds == 0 {
        return;
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the loop ends, and changes only the flags and the register that it is given.
    unsafe {
        std::arch::asm!("2:", "dec {0}", "jnz 2b", inout(reg) rounds => _, options(nomem, nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the loop ends, and changes only the flags and the register that it is given.
    unsafe {
        std::arch::asm!("2:", "subs {0}, {0}, 1", "b.ne 2b", inout(reg) rounds => _, options(nomem, nostack));
    }
}
