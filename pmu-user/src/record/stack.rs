//! A sample's user stack before it is unwound, and why one may not be whole.

use pmu_common::ring::Handover;

/// Why a stack does not reach its thread's first frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Truncation {
    /// It has the most frames that a stack can have.
    Depth,
    /// The next frame lay outside the copy of the stack.
    Copy,
    /// The last frame's binary was not found.
    NoTable,
    /// The next frame's address was in no known mapping of code.
    Unmapped,
    /// The last frame's code had just been replaced by other code.
    Remapped,
    /// A bare walk of the frame pointers met code that keeps none.
    FramePointer,
    /// The process is of 32 bits, or of another architecture than x86-64 and arm64.
    Architecture,
}

impl Truncation {
    /// Recordings name each by its position here.
    pub(crate) const ALL: [Self; 7] = [
        Self::Depth,
        Self::Copy,
        Self::NoTable,
        Self::Unmapped,
        Self::Remapped,
        Self::FramePointer,
        Self::Architecture,
    ];
}

/// What unwinding starts from. It is empty once that is done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UserState {
    /// One value for each bit of the event's `sample_regs_user`, lowest first.
    pub registers: Vec<u64>,
    /// The bytes from the stack pointer up.
    pub stack: Vec<u8>,
    /// Whether a copy was to come apart from the sample, and did not.
    pub lacks_copy: bool,
    /// Where BPF stopped unwinding, if it began.
    pub handover: Option<Handover>,
}

impl UserState {
    pub fn is_empty(&self) -> bool {
        self.registers.is_empty() && self.handover.is_none()
    }

    /// Keeps the buffers.
    pub fn clear(&mut self) {
        self.registers.clear();
        self.stack.clear();
        (self.lacks_copy, self.handover) = (false, None);
    }
}
