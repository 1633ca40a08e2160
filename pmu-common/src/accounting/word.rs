//! The unit of shared state.

/// A `u64` that an NMI, another CPU or userspace may touch at any moment.
///
/// BPF has no barriers, so accesses keep their order only as seen from the same CPU.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct Word(core::sync::atomic::AtomicU64);

impl Word {
    /// The value now.
    #[inline(always)]
    pub fn get(&self) -> u64 {
        #[cfg(test)]
        interrupts::allow();
        access::load(&self.0)
    }

    /// Replaces the value.
    #[inline(always)]
    pub fn set(&self, value: u64) {
        #[cfg(test)]
        interrupts::allow();
        access::store(&self.0, value);
    }

    /// Adds to a word that has only one writer.
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }
}

#[cfg(not(target_arch = "bpf"))]
mod access {
    use core::sync::atomic::{AtomicU64, Ordering};

    pub fn load(word: &AtomicU64) -> u64 {
        word.load(Ordering::SeqCst)
    }

    pub fn store(word: &AtomicU64, value: u64) {
        word.store(value, Ordering::SeqCst);
    }
}

#[cfg(target_arch = "bpf")]
#[expect(
    unsafe_code,
    reason = "LLVM has no atomic load or store that older kernels accept"
)]
mod access {
    use core::sync::atomic::AtomicU64;

    #[inline(always)]
    pub fn load(word: &AtomicU64) -> u64 {
        // SAFETY: the pointer comes from a reference, and BPF loads an aligned word in one piece.
        unsafe { word.as_ptr().read_volatile() }
    }

    #[inline(always)]
    pub fn store(word: &AtomicU64, value: u64) {
        // SAFETY: likewise, and an atomic may be written through a shared reference.
        unsafe { word.as_ptr().write_volatile(value) }
    }
}

/// Lets a test run other code between any two accesses, as an NMI or another CPU would.
#[cfg(test)]
pub(super) mod interrupts {
    use std::cell::RefCell;

    type Handler = Box<dyn FnOnce()>;

    thread_local!(static PENDING: RefCell<Option<(usize, Handler)>> = const { RefCell::new(None) });

    /// Runs `work`, and `handler` before its access number `at`, or after it if it has fewer.
    pub fn during<T>(at: usize, handler: impl FnOnce() + 'static, work: impl FnOnce() -> T) -> T {
        PENDING.set(Some((at, Box::new(handler))));
        let result = work();
        if let Some((_, handler)) = PENDING.take() {
            handler();
        }
        result
    }

    pub fn allow() {
        match PENDING.take() {
            Some((0, handler)) => handler(),
            Some((left, handler)) => PENDING.set(Some((left - 1, handler))),
            None => {}
        }
    }
}
