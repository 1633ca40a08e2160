//! The one record type that capture, files and views all speak.

mod header;
pub mod ibs;
mod ids;
pub mod mem;
mod notice;
mod process;
mod sample;
mod stack;
pub mod wire;

pub use crate::machine::{Pid, Tid};
pub use header::{EventInfo, Fields, Header, Host, PmuInfo, Stored};
pub use ibs::{Decoded, Ibs, IbsFetch, IbsOp};
pub use ids::{Address, EventIndex, Task, Time};
pub use mem::{Mem, MemLevel, MemOp};
pub use notice::{
    CpuChange, CpuState, Gap, GapReason, Loss, LossReason, Multiplexed, Summary, Throttle,
};
pub use process::{BuildId, Comm, Exit, Fork, Inode, Mmap};
pub use sample::{Absence, Delta, Mode, Sample, UncoreReading, Weight};
pub use stack::Truncation;
#[cfg(test)]
pub use stack::UserState;

/// One thing that happened. Sources yield records in time order and lend each from a buffer
/// that they reuse, so that a sample costs no allocation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Record {
    /// An event overflowed.
    Sample(Box<Sample>),
    /// A CPU left or arrived.
    Cpu(CpuChange),
    /// A CPU could run tasks unwatched.
    Gap(Gap),
    /// Samples were taken but not delivered.
    Lost(Loss),
    /// The kernel stopped or restarted an event that sampled too often.
    Throttle(Throttle),
    /// An event sampled for only part of the run.
    Multiplexed(Multiplexed),
    /// A thread got a name.
    Comm(Comm),
    /// A thread or process began.
    Fork(Fork),
    /// A thread ended.
    Exit(Exit),
    /// A file or memory was mapped.
    Mmap(Mmap),
}
