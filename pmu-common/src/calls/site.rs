//! One probed instruction.

use crate::accounting::Word;

/// No two sites of a tracepoint have the same offset in a page of this size. So BPF finds a site
/// by the instruction pointer, wherever its file is mapped.
pub const SITES_PER_TRACEPOINT: usize = 4096;

bitflags::bitflags! {
    /// What reaching a site means. Several apply in this order.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Actions: u64 {
        /// Go's scheduler has taken the thread from its goroutine.
        const GO_SCHEDULE = 1;
        /// It gives the thread to the goroutine in the first argument.
        const GO_EXECUTE = 1 << 1;
        /// The conditional `LOOP` or `TAIL_CALL` before it was not taken.
        const NOT_TAKEN = 1 << 2;
        /// A function begins.
        const ENTER = 1 << 3;
        /// A jump back to the function's own start, which is no new call.
        const LOOP = 1 << 4;
        /// A jump to the start of a measured function, whose return ends both calls.
        const TAIL_CALL = 1 << 5;
        /// A jump to code whose returns may not be probed.
        const LEAVE = 1 << 6;
        /// A tail call of a function that is not measured, but whose returns are probed.
        const JUMP_OUT = 1 << 7;
        /// A return instruction.
        const RETURN = 1 << 8;
        /// No action: the code is Go's, so a call belongs to a goroutine and its stack may move.
        const GO = 1 << 9;
        /// No action: the code is also called by itself, so only a call that took a `JUMP_OUT` is meant.
        const UNMEASURED = 1 << 10;
    }
}

/// How the kernel gets past a probed instruction, which decides what the probe costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Execution {
    /// It does the instruction's work itself.
    Emulated,
    /// It single-steps a copy, which takes a second trap.
    Stepped,
    /// A return, which it steps on x86 and emulates on arm64.
    Return,
}

impl Execution {
    /// In the order of their numbers.
    pub const ALL: [Self; 3] = [Self::Emulated, Self::Stepped, Self::Return];
}

/// What BPF knows of a site.
#[derive(Debug)]
#[repr(C)]
pub struct Site {
    /// The bits of its [`Actions`].
    pub actions: Word,
    /// The number of its [`Execution`].
    pub execution: Word,
    /// The position of the totals of the function that it enters.
    pub function: Word,
    /// How far that function has already moved the stack pointer.
    pub frame_bytes: Word,
}
