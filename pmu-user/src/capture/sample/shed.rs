//! Finds the threads that the kernel has taken their events from.
//!
//! That looks like an exit right after `exec`, before the new program has mapped anything.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::capture::target::SETUID_EXEC;
use crate::record::{LossReason, Record, Tid};

#[derive(Default)]
pub struct Shed {
    /// The threads that are inside `exec`, with their programs.
    starting: FxHashMap<Tid, String>,
    told: FxHashSet<String>,
}

impl Shed {
    /// A notice, once for each such program.
    pub fn observe(&mut self, record: &Record) -> Option<String> {
        match record {
            Record::Comm(comm) if comm.exec => {
                self.starting.insert(comm.task.tid, comm.name.clone());
            }
            Record::Mmap(mmap) => _ = self.starting.remove(&mmap.task.tid),
            Record::Lost(loss) if loss.reason == LossReason::SideBand => self.starting.clear(),
            Record::Exit(exit) => {
                let program = self.starting.remove(&exit.task.tid)?;
                let notice = format!("{program} and its children are not sampled: {SETUID_EXEC}");
                return self.told.insert(program).then_some(notice);
            }
            _ => {}
        }
        None
    }
}
