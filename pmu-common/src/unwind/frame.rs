//! One step from a frame to its caller.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::rule::{Rule, RuleKind, Tracked};

/// The architectures whose stacks can be walked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the kernel's")]
pub enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    /// Where the kernel's signal frame holds `ip`, `sp` and the [`Tracked`] registers.
    #[inline(always)]
    const fn signal_frame(self) -> [u64; 4] {
        match self {
            Self::X86_64 => [168, 160, 120, 128],
            Self::Aarch64 => [568, 560, 544, 552],
        }
    }
}

/// The thread was stopped at `ip`, which is therefore no return address.
const INTERRUPTED: u64 = 1;
/// On arm64, a frame pointer leads to the caller's frame pointer, but not to its stack pointer.
const SP_UNKNOWN: u64 = 2;
/// A signed return address carries its signature above these bits.
const ADDRESS_BITS: u64 = u64::MAX >> 16;

/// What is known of the registers in one frame.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct Frame {
    /// The instruction pointer, or the return address.
    pub ip: u64,
    /// The stack pointer.
    pub sp: u64,
    flags: u64,
    values: [u64; 2],
    /// Where the value lies instead, or 0. Most are never needed, so they are not read until then.
    slots: [u64; 2],
}

impl Frame {
    /// The frame in which a thread was stopped. `values` are the [`Tracked`] registers.
    #[inline(always)]
    pub const fn interrupted(ip: u64, sp: u64, values: [u64; 2]) -> Self {
        Self {
            flags: INTERRUPTED,
            ..Self::returned_to(ip, sp, values)
        }
    }

    /// The frame of a caller.
    #[inline(always)]
    pub const fn returned_to(ip: u64, sp: u64, values: [u64; 2]) -> Self {
        Self {
            ip: ip & ADDRESS_BITS,
            sp,
            flags: 0,
            values,
            slots: [0; 2],
        }
    }

    /// Whether `ip` is the instruction itself.
    #[inline(always)]
    pub const fn is_interrupted(&self) -> bool {
        self.flags & INTERRUPTED != 0
    }

    /// An address inside the instruction that was running.
    #[inline(always)]
    pub const fn instruction(&self) -> u64 {
        self.ip
            .wrapping_add(self.flags & INTERRUPTED)
            .wrapping_sub(1)
    }

    /// What a call chain holds for this frame. Readers take each entry but the first for a return
    /// address and step back from it. The two that a signal leaves are not, and get one byte more.
    #[inline(always)]
    pub fn entry(&self, depth: usize, rule: Rule) -> u64 {
        let is_signal = rule.is(RuleKind::Signal);
        (self.ip).wrapping_add(u64::from(
            depth != 0 && (self.is_interrupted() || is_signal),
        ))
    }

    /// A register's value. `read` gives a word of the stack.
    #[inline(always)]
    pub fn register(&self, register: Tracked, read: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        match self.slots[register as usize] {
            0 => Some(self.values[register as usize]),
            slot => read(slot),
        }
    }

    /// Reads the saved registers now, since a copy of the stack from `sp` up will not hold them.
    #[inline(always)]
    pub fn load_registers(&mut self, read: impl Fn(u64) -> Option<u64>) {
        for register in [Tracked::Fp, Tracked::BxOrLr] {
            if let Some(value) = self.register(register, &read) {
                (
                    self.values[register as usize],
                    self.slots[register as usize],
                ) = (value, 0);
            }
        }
    }

    /// Becomes the caller's frame. If the rule cannot be followed, nothing changes.
    #[inline(always)]
    pub fn step(
        &mut self,
        arch: Arch,
        mut rule: Rule,
        read: impl Fn(u64) -> Option<u64>,
    ) -> Option<()> {
        if rule.is(RuleKind::Signal) {
            let [ip, sp, fp, other] = arch.signal_frame().map(|at| self.sp.wrapping_add(at));
            *self = Self::interrupted(read(ip)?, read(sp)?, [0; 2]);
            self.slots = [fp, other];
            return Some(());
        }
        let mut flags = 0;
        if rule.is(RuleKind::FramePointer) {
            rule = frame_record(arch);
            flags = if arch == Arch::Aarch64 { SP_UNKNOWN } else { 0 };
        }
        let cfa = self.cfa(arch, rule, &read)?;
        let ip = match (arch, rule.saved(Tracked::BxOrLr)) {
            (Arch::X86_64, _) => read(cfa.wrapping_sub(8))?,
            (Arch::Aarch64, 0) if self.is_interrupted() => self.register(Tracked::BxOrLr, &read)?,
            (Arch::Aarch64, 0) => return None,
            (Arch::Aarch64, below) => read(cfa.wrapping_sub(below))?,
        };
        // Compilers do not say when an epilogue has popped a register, but the stack pointer does.
        let popped_below = if self.is_interrupted() && rule.is(RuleKind::FromSp) {
            self.sp
        } else {
            0
        };
        for register in [Tracked::Fp, Tracked::BxOrLr] {
            let slot = cfa.wrapping_sub(rule.saved(register));
            if slot != cfa && slot >= popped_below {
                self.slots[register as usize] = slot;
            }
        }
        (self.ip, self.sp, self.flags) = (ip & ADDRESS_BITS, cfa, flags);
        Some(())
    }

    #[inline(always)]
    fn cfa(&self, arch: Arch, rule: Rule, read: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        let base = if rule.is(RuleKind::FromSp) {
            if arch == Arch::Aarch64 && self.flags & SP_UNKNOWN != 0 {
                let below = Some(rule.saved(Tracked::Fp)).filter(|&below| below != 0)?;
                return Some(self.register(Tracked::Fp, read)?.wrapping_add(below));
            }
            self.sp
        } else if rule.is(RuleKind::FromFp) {
            self.register(Tracked::Fp, read)?
        } else if rule.is(RuleKind::FromBx) {
            self.register(Tracked::BxOrLr, read)?
        } else if rule.is(RuleKind::Plt) {
            self.sp.wrapping_add(if self.ip % 16 < 11 { 8 } else { 16 })
        } else {
            return None;
        };
        Some(base.wrapping_add(rule.offset()))
    }
}

/// The frame pointer points at the caller's, and the return address follows that.
#[inline(always)]
const fn frame_record(arch: Arch) -> Rule {
    let link_register = matches!(arch, Arch::Aarch64) as u64;
    Rule::of(RuleKind::FromFp).packed(16, [2, link_register])
}
