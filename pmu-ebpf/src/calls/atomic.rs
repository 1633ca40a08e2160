//! Changes to words that several CPUs write. `core` offers BPF these only as intrinsics.

use core::intrinsics::{AtomicOrdering, atomic_cxchg, atomic_xadd};

use pmu_common::accounting::Word;
use pmu_common::calls::Sum;

/// To lose a record value, a CPU must be overtaken this often in a row by smaller ones.
const TRIES: usize = 3;

#[inline(always)]
fn address(word: &Word) -> *mut u64 {
    core::ptr::from_ref(word).cast_mut().cast()
}

#[inline(always)]
pub fn add(word: &Word, amount: u64) {
    // SAFETY: a `Word` is an atomic `u64`.
    unsafe { atomic_xadd::<_, _, { AtomicOrdering::Relaxed }>(address(word), amount) };
}

/// Adds a signed amount.
#[inline(always)]
pub fn add_to_sum(sum: &Sum, amount: u64) {
    // SAFETY: likewise.
    let before =
        unsafe { atomic_xadd::<_, _, { AtomicOrdering::SeqCst }>(address(&sum.low), amount) };
    let amount = amount.cast_signed();
    if before.cast_signed().overflowing_add(amount).1 {
        add(&sum.overflows, (amount >> 63 | 1).cast_unsigned());
    }
}

/// Keeps the larger of the word and `value`.
#[inline(always)]
pub fn raise(word: &Word, value: u64) {
    const RELAXED: AtomicOrdering = AtomicOrdering::Relaxed;
    for _ in 0..TRIES {
        let seen = word.get();
        if seen >= value
            // SAFETY: likewise.
            || unsafe { atomic_cxchg::<_, RELAXED, RELAXED>(address(word), seen, value).1 }
        {
            break;
        }
    }
}
