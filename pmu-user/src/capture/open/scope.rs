//! The `pid` and `cpu` of one call of `perf_event_open`.

use std::os::fd::BorrowedFd;

use crate::machine::Cpu;
use crate::record::Tid;

/// Where an event counts.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// Thread 0 is the caller. Without a CPU, the event follows the thread everywhere.
    Thread(Tid, Option<Cpu>),
    /// One CPU, for one cgroup or for everyone.
    Cpu(Cpu, Option<BorrowedFd<'a>>),
}

impl Scope<'_> {
    /// The caller, on any CPU: where an event is opened only to see what the kernel says.
    pub const THIS_THREAD: Self = Self::Thread(Tid(0), None);

    pub fn cpu(self) -> Option<Cpu> {
        match self {
            Self::Thread(_, cpu) => cpu,
            Self::Cpu(cpu, _) => Some(cpu),
        }
    }
}
