//! The registers of a sample, from perf's numbers to DWARF's.

use gimli::{AArch64, Register, X86_64};
use pmu_common::unwind::{Arch, Frame};

/// perf's number for each of x86-64's DWARF registers.
const X86_PERF_NUMBERS: [u16; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];
/// perf's number for x86's code segment, and that segment in a 32-bit process.
const X86_CS: u16 = 10;
const X86_COMPAT_CS: u64 = 0x23;

/// The architecture that `uname -m` calls `name`; this one, if a recording does not say.
pub fn arch_named(name: &str) -> Option<Arch> {
    match if name.is_empty() {
        std::env::consts::ARCH
    } else {
        name
    } {
        "x86_64" => Some(Arch::X86_64),
        "aarch64" | "arm64" => Some(Arch::Aarch64),
        _ => None,
    }
}

/// The DWARF numbers of the registers that a [`Frame`] holds.
pub struct Numbers {
    pub ip: Register,
    pub sp: Register,
    pub tracked: [Register; 2],
    pub return_address: Register,
}

impl Numbers {
    pub fn of(arch: Arch) -> Self {
        match arch {
            Arch::X86_64 => Self {
                ip: X86_64::RA,
                sp: X86_64::RSP,
                tracked: [X86_64::RBP, X86_64::RBX],
                return_address: X86_64::RA,
            },
            Arch::Aarch64 => Self {
                ip: AArch64::PC,
                sp: AArch64::SP,
                tracked: [AArch64::X29, AArch64::X30],
                return_address: AArch64::X30,
            },
        }
    }
}

/// A sample's `PERF_SAMPLE_REGS_USER`.
#[derive(Clone, Copy)]
pub struct Registers<'a> {
    pub arch: Arch,
    /// A bit for each of the values, by perf's numbers.
    pub mask: u64,
    pub values: &'a [u64],
}

impl Registers<'_> {
    fn by_perf_number(&self, number: u16) -> Option<u64> {
        let bit = 1_u64.checked_shl(number.into())?;
        let position = (self.mask & (bit - 1)).count_ones() as usize;
        (self.values.get(position).copied()).filter(|_| self.mask & bit != 0)
    }

    pub fn get(&self, Register(number): Register) -> Option<u64> {
        self.by_perf_number(match self.arch {
            Arch::X86_64 => *X86_PERF_NUMBERS.get(usize::from(number))?,
            Arch::Aarch64 => number,
        })
    }

    /// The frame in which the thread was stopped.
    pub fn frame(&self) -> Option<Frame> {
        let Numbers {
            ip, sp, tracked, ..
        } = Numbers::of(self.arch);
        let values = tracked.map(|register| self.get(register).unwrap_or_default());
        Some(Frame::interrupted(self.get(ip)?, self.get(sp)?, values))
    }

    pub fn are_32_bit(&self) -> bool {
        self.arch == Arch::X86_64 && self.by_perf_number(X86_CS) == Some(X86_COMPAT_CS)
    }

    /// Whether the thread is in a system call that may have taken its memory away.
    pub fn may_be_in_exit_or_exec(&self) -> bool {
        match self.arch {
            // The number of the call is gone, but `ax` holds -ENOSYS for as long as any one lasts.
            Arch::X86_64 => self.get(X86_64::RAX) == Some(i64::from(-libc::ENOSYS).cast_unsigned()),
            // `exit`, `exit_group`, `execve` and `execveat`.
            Arch::Aarch64 => matches!(self.get(AArch64::X8), Some(93 | 94 | 221 | 281)),
        }
    }
}
