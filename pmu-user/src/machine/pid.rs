//! The ids of processes and threads.

use serde::Serialize;

/// A process id in the recorder's namespace. It is 0 for the idle task and for outsiders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Pid(pub u32);

impl Pid {
    /// Owns the mappings of the kernel and its modules.
    pub const KERNEL: Self = Self(u32::MAX);
}

/// A thread id in the recorder's namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Tid(pub u32);
