//! Tells what processes have unmapped, for which the kernel has no record.
//!
//! Without that, every reader would keep each mapping of a process that never uses an address twice.

use rustc_hash::FxHashMap;

use super::sources::RecordSender;
use super::synthesize;
use crate::record::{Mmap, Pid, Record, Task, Tid, Time};
use crate::symbols::Ranges;

/// A process is looked at after this many mappings, or after as many as it had holes.
const MOST_UNCHECKED: usize = 1024;
/// At this many processes, as after lost exits, the counts start again.
const MOST_COUNTED: usize = 1 << 15;

#[derive(Default)]
pub struct Unmapped {
    /// How many more mappings each process may make until it is looked at.
    allowed: FxHashMap<Pid, usize>,
    due: Vec<Pid>,
    found: FxHashMap<Pid, Holes>,
    /// The horizon of the last round.
    delivered: Time,
}

/// What was not mapped while `/proc` was read, less what has been mapped since.
struct Holes {
    ranges: Ranges<()>,
    reading_began: Time,
    reading_ended: Time,
}

impl Unmapped {
    #[inline]
    pub fn observe(&mut self, record: &Record) {
        match record {
            Record::Mmap(mmap) if mmap.task.pid != Pid::KERNEL && !mmap.is_hole() => self.map(mmap),
            Record::Fork(fork) if fork.task.pid != fork.parent.pid => self.forget(fork.task.pid),
            Record::Exit(exit) if exit.task.pid.0 == exit.task.tid.0 => self.forget(exit.task.pid),
            _ => {}
        }
    }

    fn map(&mut self, mmap: &Mmap) {
        let pid = mmap.task.pid;
        if let Some(holes) = self.found.get_mut(&pid)
            && mmap.time >= holes.reading_began
        {
            holes.ranges.clear(mmap.addresses());
        }
        let allowed = self.allowed.entry(pid).or_insert(MOST_UNCHECKED);
        if *allowed == 1 {
            self.due.push(pid);
        }
        *allowed = allowed.saturating_sub(1);
    }

    fn forget(&mut self, pid: Pid) {
        self.allowed.remove(&pid);
        self.found.remove(&pid);
    }

    /// Holes are sent once the records have passed their reading, so no sample is in one.
    pub fn begin_round(&mut self, now: Time, records: &RecordSender) {
        let time = std::mem::replace(&mut self.delivered, now);
        for (pid, holes) in (self.found).extract_if(|_, holes| holes.reading_ended < time) {
            let task = Task {
                pid,
                tid: Tid(pid.0),
            };
            for (range, ()) in holes.ranges.within(0..u64::MAX) {
                records.send(time, Record::Mmap(Mmap::hole(time, task, range)));
            }
            (self.allowed).insert(pid, MOST_UNCHECKED.max(holes.ranges.count()));
        }
        for pid in self.due.drain(..) {
            match Holes::of(pid) {
                Some(holes) => _ = self.found.insert(pid, holes),
                None => _ = self.allowed.remove(&pid),
            }
        }
        if self.allowed.len() > MOST_COUNTED {
            self.allowed.clear();
        }
    }
}

impl Holes {
    /// Those between its mappings. `None` if it shows none.
    fn of(pid: Pid) -> Option<Self> {
        let reading_began = Time::now();
        let (_, mappings) = synthesize::mappings(pid, reading_began)?;
        let (mut ranges, mut end) = (Ranges::default(), 0);
        // x86's page of legacy calls lies above all that a process can map.
        for mmap in mappings.iter().filter(|mmap| !mmap.start.is_kernel()) {
            ranges.insert(end..mmap.start.0, ());
            end = end.max(mmap.addresses().end);
        }
        Some(Self {
            ranges,
            reading_began,
            reading_ended: Time::now(),
        })
    }
}
