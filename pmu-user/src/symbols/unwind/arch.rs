//! What differs between the architectures.

use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64};
use framehop::x86_64::UnwindRegsX86_64;

use super::table::{Arm, Rules, X86};

/// Reads a register by perf's number for it, or a word of the stack by its address.
pub type Read<'a> = &'a dyn Fn(u64) -> Option<u64>;

/// Where a thread was stopped.
pub struct Stop<R> {
    pub ip: u64,
    pub sp: u64,
    pub registers: R,
}

/// One of framehop's unwinders.
pub trait Arch: framehop::Unwinder<Cache: Default> + Default {
    fn of(rules: &Rules) -> Option<&Self>;
    fn sampled(register: Read) -> Option<Stop<Self::UnwindRegs>>;
    /// Where a signal came in, given the registers with which its handler returns.
    fn interrupted(registers: &Self::UnwindRegs, word: Read) -> Option<Stop<Self::UnwindRegs>>;
}

impl Arch for X86 {
    fn of(rules: &Rules) -> Option<&Self> {
        match rules {
            Rules::X86(rules) => Some(rules),
            Rules::Arm(_) => None,
        }
    }

    fn sampled(register: Read) -> Option<Stop<UnwindRegsX86_64>> {
        Some(x86(register(6)?, register(7)?, register(8)?))
    }

    fn interrupted(registers: &UnwindRegsX86_64, word: Read) -> Option<Stop<UnwindRegsX86_64>> {
        // The stack holds a `ucontext_t`, whose registers follow five other words.
        let saved = |index: u64| word(registers.sp().checked_add(8 * (5 + index))?);
        Some(x86(saved(10)?, saved(15)?, saved(16)?))
    }
}

fn x86(bp: u64, sp: u64, ip: u64) -> Stop<UnwindRegsX86_64> {
    Stop {
        ip,
        sp,
        registers: UnwindRegsX86_64::new(ip, sp, bp),
    }
}

impl Arch for Arm {
    fn of(rules: &Rules) -> Option<&Self> {
        match rules {
            Rules::Arm(rules) => Some(rules),
            Rules::X86(_) => None,
        }
    }

    fn sampled(register: Read) -> Option<Stop<UnwindRegsAarch64>> {
        let (fp, lr, sp, ip) = (register(29)?, register(30)?, register(31)?, register(32)?);
        // Signed return addresses carry their signature above the 48 bits of address.
        let registers =
            UnwindRegsAarch64::new_with_ptr_auth_mask(PtrAuthMask(u64::MAX >> 16), lr, sp, fp);
        Some(Stop { ip, sp, registers })
    }

    /// The kernel's trampoline is not marked, and is left by its frame pointer.
    fn interrupted(_: &UnwindRegsAarch64, _: Read) -> Option<Stop<UnwindRegsAarch64>> {
        None
    }
}
