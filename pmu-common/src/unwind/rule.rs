//! How to leave a function at one of its addresses, in eight bytes.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Where the canonical frame address (CFA), which is the caller's stack pointer, comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum RuleKind {
    /// The call frame information says something that a [`Rule`] cannot hold.
    Expression = 0,
    /// There is no caller: this is the thread's first frame.
    Outermost,
    /// The stack pointer, plus the offset.
    FromSp,
    /// The frame pointer, plus the offset.
    FromFp,
    /// x86's `rbx`, plus the offset. The dynamic linker's lazy binding uses it.
    FromBx,
    /// An x86 PLT entry, which pushes one word before its eleventh byte.
    Plt,
    /// A signal handler returns here, to the registers that the kernel put on the stack.
    Signal,
    /// Nothing is known, as in JIT code, so the frame pointer is trusted.
    FramePointer,
    /// A few instructions without information, which keep one word on the stack at most.
    Stub,
}

/// The registers that are followed from frame to frame, besides the stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracked {
    /// `rbp` or `x29`.
    Fp,
    /// `rbx` on x86, and the link register on arm64.
    BxOrLr,
}

/// From the lowest bit: the kind (4), `linked` (1), the CFA's offset (27), and for each
/// [`Tracked`] register how many words below the CFA it is saved (16), or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Rule(pub u64);

const LINKED: u64 = 1 << 4;
const OFFSET_SHIFT: u32 = 5;
const OFFSET_MASK: u64 = (1 << 27) - 1;

impl Rule {
    /// A rule with no offset, under which no register is saved.
    #[inline(always)]
    pub const fn of(kind: RuleKind) -> Self {
        Self(kind as u64)
    }

    /// Adds an offset in bytes, and where each [`Tracked`] register is saved, in words. All fit.
    #[inline(always)]
    pub(super) const fn packed(self, offset: u64, [fp, other]: [u64; 2]) -> Self {
        Self(self.0 | offset << OFFSET_SHIFT | fp << 32 | other << 48)
    }

    /// `None` if the offset does not fit.
    pub fn with_offset(self, bytes: i64) -> Option<Self> {
        let bytes = u64::try_from(bytes).ok()?;
        (bytes <= OFFSET_MASK).then_some(self.packed(bytes, [0; 2]))
    }

    /// The caller's `register` lies at `offset` from the CFA. `None` if that does not fit.
    pub fn with_saved(self, register: Tracked, offset: i64) -> Option<Self> {
        let mut words = [0; 2];
        words[register as usize] = u16::try_from(offset.checked_neg()? / 8).ok()?.into();
        (offset != 0 && offset % 8 == 0).then_some(self.packed(0, words))
    }

    /// The frame pointer points at this frame's saved one, which the return address follows.
    #[must_use]
    pub const fn linked(self) -> Self {
        Self(self.0 | LINKED)
    }

    /// Whether a walk by frame pointers finds this frame's caller.
    pub fn is_linked(self) -> bool {
        self.0 & LINKED != 0 || self.is(RuleKind::FramePointer)
    }

    /// Whether it is of this kind. A `match` could become a jump table, which BPF lacks.
    #[inline(always)]
    pub const fn is(self, kind: RuleKind) -> bool {
        self.0 & 0xf == kind as u64
    }

    /// What is added to the register that the kind names.
    #[inline(always)]
    pub const fn offset(self) -> u64 {
        self.0 >> OFFSET_SHIFT & OFFSET_MASK
    }

    /// How many bytes below the CFA the caller's `register` lies; 0 if it is not saved.
    #[inline(always)]
    pub const fn saved(self, register: Tracked) -> u64 {
        (self.0 >> (32 + 16 * register as u32) & 0xffff) * 8
    }
}

/// A table is a BPF array of its rows, in order, and then of the distinct rules that they name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Row {
    /// The first address that it covers, from that of the table's first row.
    pub start: u32,
    /// The position of its rule in the array.
    pub rule: u32,
}
