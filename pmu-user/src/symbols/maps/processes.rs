//! Threads' names and processes' mappings, as the records tell them.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::library::LibraryId;
use crate::record::{Exit, Fork, Mmap, Pid, Task, Tid, Time};
use crate::symbols::names::Name;
use crate::symbols::ranges::Ranges;

/// A thread runs on in the kernel after its exit record, so it is remembered this long.
const LINGER_NS: u64 = 2_000_000_000;
const MOST_LINGERING: usize = 4096;

/// A mapping as it was made. Later ones may hide parts of it.
#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    pub library: LibraryId,
    pub start: u64,
    pub len: u64,
    pub offset: u64,
    pub executable: bool,
}

impl Mapping {
    /// The offset in the file of what is mapped at `address`.
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }
}

/// What a user of [`Processes`] keeps for each process.
pub trait ProcessState: Default {
    /// Forgets what was learnt from the process's mappings.
    fn invalidate(&mut self) {}
}

impl ProcessState for () {}

/// One address space.
#[derive(Default)]
pub struct Process<S> {
    pub pid: Pid,
    /// The time of its fork or its last `exec`; 0 if it was there before the first record.
    pub started: Time,
    /// Shared with the parent until either changes it.
    pub mappings: Arc<Ranges<Mapping>>,
    /// Dropped by `exec`.
    pub state: S,
    threads: usize,
}

struct Thread {
    pid: Pid,
    name: Option<Name>,
    exited: Option<Time>,
}

/// All threads and processes that run, or did a moment ago.
#[derive(Default)]
pub struct Processes<S> {
    processes: FxHashMap<Pid, Process<S>>,
    threads: FxHashMap<Tid, Thread>,
    lingering: VecDeque<(Tid, Time)>,
}

impl<S: ProcessState> Processes<S> {
    pub fn get_mut(&mut self, pid: Pid) -> Option<&mut Process<S>> {
        self.processes.get_mut(&pid)
    }

    pub fn get(&self, pid: Pid) -> Option<&Process<S>> {
        self.processes.get(&pid)
    }

    pub fn name(&self, task: Task) -> Option<Name> {
        self.threads
            .get(&task.tid)
            .filter(|thread| thread.pid == task.pid)?
            .name
    }

    /// Notes that `task` runs, which ends any earlier thread that had its id.
    fn thread(&mut self, task: Task) -> &mut Thread {
        if self
            .threads
            .get(&task.tid)
            .is_some_and(|thread| thread.pid != task.pid)
        {
            self.forget(task.tid);
        }
        self.threads.entry(task.tid).or_insert_with(|| {
            let process = self.processes.entry(task.pid).or_default();
            process.pid = task.pid;
            process.threads += 1;
            Thread {
                pid: task.pid,
                name: None,
                exited: None,
            }
        })
    }

    fn forget(&mut self, tid: Tid) {
        if let Some(thread) = self.threads.remove(&tid)
            && let Some(process) = self.processes.get_mut(&thread.pid)
        {
            process.threads -= 1;
            if process.threads == 0 {
                self.processes.remove(&thread.pid);
            }
        }
    }

    fn replace_memory(&mut self, pid: Pid, started: Time, mappings: Arc<Ranges<Mapping>>) {
        let process = self.processes.entry(pid).or_default();
        *process = Process {
            pid,
            started,
            mappings,
            threads: process.threads,
            ..Process::default()
        };
    }

    pub fn rename(&mut self, task: Task, name: Name) {
        self.thread(task).name = Some(name);
    }

    pub fn exec(&mut self, task: Task, time: Time) {
        // Another thread's exec takes over the id of the first, which has just exited.
        self.thread(task).exited = None;
        self.replace_memory(task.pid, time, Arc::default());
    }

    pub fn fork(&mut self, &Fork { time, task, parent }: &Fork) {
        let name = self.name(parent);
        let thread = self.thread(task);
        thread.exited = None;
        // What ran before the start has long had a name and mappings of its own.
        if time == Time(0) {
            thread.name = thread.name.or(name);
            return;
        }
        thread.name = name;
        if task.pid != parent.pid {
            let mappings = self
                .processes
                .get(&parent.pid)
                .map(|parent| Arc::clone(&parent.mappings));
            self.replace_memory(task.pid, time, mappings.unwrap_or_default());
        }
    }

    pub fn exit(&mut self, &Exit { time, task }: &Exit) {
        self.thread(task).exited = Some(time);
        self.lingering.push_back((task.tid, time));
        if task.pid.0 == task.tid.0
            && let Some(process) = self.get_mut(task.pid)
        {
            process.state.invalidate();
        }
        self.expire(time);
    }

    /// Takes the threads that no longer run to have exited at `time`, if no record has said so.
    pub fn exit_unless(&mut self, is_running: impl Fn(Tid) -> bool, time: Time) {
        for (&tid, thread) in &mut self.threads {
            if thread.exited.is_none() && thread.pid != Pid(0) && !is_running(tid) {
                thread.exited = Some(time);
                self.lingering.push_back((tid, time));
            }
        }
    }

    /// Gives each thread's name a new id, and has each process forget what it has learnt.
    pub fn renumber(&mut self, mut new_id: impl FnMut(Name) -> Name) {
        for thread in self.threads.values_mut() {
            thread.name = thread.name.map(&mut new_id);
        }
        (self.processes.values_mut()).for_each(|process| process.state.invalidate());
    }

    /// Forgets all mappings and names, after records were lost: any process may have run `exec`.
    /// The recorder reads those of the processes that it samples again.
    pub fn forget_mappings(&mut self) {
        for process in self.processes.values_mut() {
            process.mappings = Arc::default();
            process.state.invalidate();
        }
        // The idle task never changes.
        for thread in self
            .threads
            .values_mut()
            .filter(|thread| thread.pid != Pid(0))
        {
            thread.name = None;
        }
    }

    /// Forgets the threads that exited long enough before `now`.
    pub fn expire(&mut self, now: Time) {
        while let Some(&(tid, time)) = self.lingering.front()
            && (self.lingering.len() > MOST_LINGERING || now.0.saturating_sub(time.0) > LINGER_NS)
        {
            self.lingering.pop_front();
            if self
                .threads
                .get(&tid)
                .is_some_and(|thread| thread.exited == Some(time))
            {
                self.forget(tid);
            }
        }
    }

    pub fn map(&mut self, mmap: &Mmap, library: LibraryId) {
        self.thread(mmap.task);
        let process = self.processes.entry(mmap.task.pid).or_default();
        let &Mmap {
            len,
            offset,
            executable,
            ..
        } = mmap;
        let start = mmap.start.0;
        let mapping = Mapping {
            library,
            start,
            len,
            offset,
            executable,
        };
        let overlapped =
            Arc::make_mut(&mut process.mappings).insert(start..start.saturating_add(len), mapping);
        // An address that was in no mapping is never remembered, so only an overlap can outdate one.
        if overlapped {
            process.state.invalidate();
        }
    }

    pub fn unmap(&mut self, hole: &Mmap) {
        if let Some(process) = self.processes.get_mut(&hole.task.pid)
            && Arc::make_mut(&mut process.mappings).clear(hole.addresses())
        {
            process.state.invalidate();
        }
    }

    pub fn mapped_libraries(&self) -> FxHashSet<LibraryId> {
        let mappings = self
            .processes
            .values()
            .flat_map(|process| process.mappings.values());
        mappings.map(|mapping| mapping.library).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// However many processes come and go, only the last few thousand are remembered, and not for long.
    #[test]
    fn a_fork_storm_is_forgotten() {
        let mut processes = Processes::<()>::default();
        let task = |id| Task {
            pid: Pid(id),
            tid: Tid(id),
        };
        for id in 2..50_000 {
            let time = Time(id.into());
            processes.fork(&Fork {
                time,
                task: task(id),
                parent: task(1),
            });
            processes.exit(&Exit {
                time,
                task: task(id),
            });
        }
        assert_eq!(processes.processes.len(), MOST_LINGERING);
        processes.expire(Time(2 * LINGER_NS));
        assert_eq!((processes.processes.len(), processes.threads.len()), (0, 0));
    }
}
