//! Doing work on chosen CPUs.

use std::{io, thread};

use rustix::thread::{CpuSet as Mask, sched_setaffinity};

use super::CpuSet;

/// Does `work` on `cpus`, in a thread of its own: the caller and its children stay free to move.
pub fn on_cpus<T: Send>(cpus: &CpuSet, work: impl FnOnce() -> T + Send) -> io::Result<T> {
    let mut mask = Mask::new();
    for cpu in cpus.iter().filter(|cpu| cpu.index() < Mask::MAX_CPU) {
        mask.set(cpu.index());
    }
    thread::scope(|scope| {
        let pinned = || Ok(sched_setaffinity(None, &mask).map(|()| work())?);
        let done = thread::Builder::new().spawn_scoped(scope, pinned)?.join();
        done.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
