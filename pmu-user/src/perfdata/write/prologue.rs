//! What a file must open with, if it begins in the middle of a run and is to stand alone.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::machine::Cpu;
use crate::record::{
    Comm, CommandLine, Control, CpuChange, CpuState, LossReason, Mmap, Pid, Record, Task, Tid, Time,
};
use crate::symbols::Ranges;

/// A thread runs on in the kernel after its exit record, so this many are remembered, for so long.
const LINGERING: usize = 256;
const LINGER_NS: u64 = 2_000_000_000;

/// A mapping, and its place among all.
type Mapping = Rc<(u64, Mmap)>;

#[derive(Default)]
struct Process {
    /// The time of its fork or `exec`, by which readers find the names of its JIT code.
    started: Time,
    /// Shared with the parent until either changes them.
    mappings: Rc<Ranges<Mapping>>,
    threads: BTreeMap<Tid, Thread>,
    command_line: Option<CommandLine>,
}

#[derive(Default)]
struct Thread {
    name: Option<String>,
    exited: Option<Time>,
}

/// The names, mappings and CPU states that hold after the records so far. Its size follows what
/// is running, and not the length of the run.
#[derive(Default)]
pub struct Prologue {
    processes: FxHashMap<Pid, Process>,
    lingering: VecDeque<(Task, Time)>,
    /// By address.
    kernel: BTreeMap<u64, Mapping>,
    mappings_seen: u64,
    cpus: BTreeMap<Cpu, CpuState>,
    is_disabled: bool,
    /// How far the records have come.
    now: Time,
}

impl Prologue {
    /// Whether [`Self::observe`] takes more from a record than its time.
    pub(super) fn needs(record: &Record) -> bool {
        use Record::{Comm, CommandLine, Control, Cpu, Exit, Fork, Lost, Mmap};
        matches!(
            record,
            Comm(_) | CommandLine(_) | Control(_) | Cpu(_) | Exit(_) | Fork(_) | Lost(_) | Mmap(_)
        )
    }

    /// Notes that the records have come to `time`.
    #[inline]
    pub(super) fn reach(&mut self, time: Time) {
        self.now = self.now.max(time);
    }

    /// Takes every record, in order.
    #[inline]
    pub fn observe(&mut self, record: &Record) {
        match record {
            Record::Sample(sample) => self.reach(sample.time.unwrap_or_default()),
            Record::Control(control) => {
                self.is_disabled = !control.enabled;
                self.reach(control.time);
            }
            Record::Cpu(change) => _ = self.cpus.insert(change.cpu, change.state),
            Record::Comm(comm) => {
                if comm.exec {
                    self.replace_memory(comm.task.pid, comm.time, Rc::default());
                    self.thread(comm.task).exited = None;
                }
                self.thread(comm.task).name = Some(comm.name.clone());
                self.reach(comm.time);
            }
            Record::CommandLine(line) => {
                if let Some(process) = self.processes.get_mut(&line.pid) {
                    process.command_line = Some(line.clone());
                }
            }
            Record::Fork(fork) => {
                let parent = self.processes.get(&fork.parent.pid);
                let name =
                    parent.and_then(|parent| parent.threads.get(&fork.parent.tid)?.name.clone());
                if fork.task.pid != fork.parent.pid {
                    let mappings = parent.map(|parent| Rc::clone(&parent.mappings));
                    self.replace_memory(fork.task.pid, fork.time, mappings.unwrap_or_default());
                }
                *self.thread(fork.task) = Thread { name, exited: None };
                self.reach(fork.time);
            }
            Record::Exit(exit) => self.exit(exit.task, exit.time),
            Record::Mmap(mmap) => self.map(mmap),
            Record::Lost(loss) if loss.reason == LossReason::SideBand => {
                // As readers do. The recorder reads those that it samples again.
                self.processes.retain(|&pid, _| pid == Pid(0));
            }
            _ => {}
        }
    }

    fn thread(&mut self, task: Task) -> &mut Thread {
        let process = self.processes.entry(task.pid).or_default();
        process.threads.entry(task.tid).or_default()
    }

    fn replace_memory(&mut self, pid: Pid, started: Time, mappings: Rc<Ranges<Mapping>>) {
        let process = Process {
            started,
            mappings,
            ..Process::default()
        };
        self.processes.insert(pid, process);
    }

    fn exit(&mut self, task: Task, time: Time) {
        self.thread(task).exited = Some(time);
        self.lingering.push_back((task, time));
        self.reach(time);
        if self.lingering.len() > LINGERING
            && let Some((task, time)) = self.lingering.pop_front()
            && let Some(process) = self.processes.get_mut(&task.pid)
            && process
                .threads
                .get(&task.tid)
                .is_some_and(|thread| thread.exited == Some(time))
        {
            process.threads.remove(&task.tid);
            if process.threads.is_empty() {
                self.processes.remove(&task.pid);
            }
        }
    }

    fn map(&mut self, mmap: &Mmap) {
        self.mappings_seen += 1;
        self.reach(mmap.time);
        let mapping = Rc::new((self.mappings_seen, mmap.clone()));
        if mmap.is_hole() {
            if let Some(process) = self.processes.get_mut(&mmap.task.pid) {
                Rc::make_mut(&mut process.mappings).clear(mmap.addresses());
            }
        } else if mmap.task.pid != Pid::KERNEL {
            self.thread(mmap.task);
            let process = self.processes.entry(mmap.task.pid).or_default();
            Rc::make_mut(&mut process.mappings).insert(mmap.addresses(), mapping);
        } else if mmap.executable {
            self.kernel.insert(mmap.start.0, mapping);
        } else {
            self.kernel.remove(&mmap.start.0);
        }
    }

    /// The records that bring a reader to the same point. Those of processes keep their times.
    pub fn records(&self) -> Vec<Record> {
        let mut timed = Vec::from_iter(
            in_order(self.kernel.values()).map(|mmap| (mmap.time, Record::Mmap(mmap.clone()))),
        );
        let may_run = |thread: &Thread| {
            thread
                .exited
                .is_none_or(|time| time.0 + LINGER_NS > self.now.0)
        };
        for (&pid, process) in &self.processes {
            if process.threads.values().any(may_run) {
                process.describe(pid, &mut timed);
            }
        }
        timed.sort_by_key(|&(time, _)| time);
        let (time, enabled) = (self.now, !self.is_disabled);
        let start = (time != Time(0)).then_some(Record::Control(Control { time, enabled }));
        let offline = (self
            .cpus
            .iter()
            .filter(|&(_, &state)| state == CpuState::Offline))
        .map(|(&cpu, &state)| Record::Cpu(CpuChange { time, cpu, state }));
        (start.into_iter().chain(offline))
            .chain(timed.into_iter().map(|(_, record)| record))
            .collect()
    }
}

impl Process {
    fn describe(&self, pid: Pid, timed: &mut Vec<(Time, Record)>) {
        let mut time = self.started;
        let names =
            (self.threads.iter()).filter_map(|(&tid, thread)| Some((tid, thread.name.clone()?)));
        for (position, (tid, name)) in names.enumerate() {
            let (task, exec) = (Task { pid, tid }, position == 0 && time != Time(0));
            timed.push((
                time,
                Record::Comm(Comm {
                    time,
                    task,
                    name,
                    exec,
                }),
            ));
        }
        let lines = self.command_line.iter().cloned();
        timed.extend(lines.map(|line| (line.time.max(time), Record::CommandLine(line))));
        let tid = self.threads.keys().next().copied().unwrap_or(Tid(pid.0));
        for mmap in in_order(self.mappings.values()) {
            time = time.max(mmap.time);
            let task = Task { pid, tid };
            timed.push((
                time,
                Record::Mmap(Mmap {
                    time,
                    task,
                    ..mmap.clone()
                }),
            ));
        }
    }
}

/// Each once, in the order in which they were made, so that the same ones end up on top.
fn in_order<'a>(mappings: impl Iterator<Item = &'a Mapping>) -> impl Iterator<Item = &'a Mmap> {
    BTreeMap::from_iter(mappings.map(|mapping| (mapping.0, &mapping.1))).into_values()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Address, Exit, Fork};

    fn task(id: u32) -> Task {
        Task {
            pid: Pid(id),
            tid: Tid(id),
        }
    }

    fn mapping(id: u32, time: u64, start: u64, len: u64, name: &str) -> Record {
        Record::Mmap(Mmap {
            task: task(id),
            ..Mmap::in_kernel(Time(time), Address(start), len, name)
        })
    }

    /// After a storm of processes, only the living are described. A child has what it inherited
    /// from a parent that is long gone, in the order that puts the same mappings on top.
    #[test]
    fn only_what_still_holds_is_kept() {
        let mut prologue = Prologue::default();
        let fork = |id, time| {
            Record::Fork(Fork {
                time: Time(time),
                task: task(id),
                parent: task(1),
            })
        };
        let exit = |id, time| {
            Record::Exit(Exit {
                time: Time(time),
                task: task(id),
            })
        };
        let mapped = [(30, 5, "hidden"), (20, 40, "under"), (10, 15, "over")];
        let start = mapped.map(|(start, len, name)| mapping(1, 1, start, len, name));
        let storm = (3..10_000).flat_map(|id| [fork(id, 3), exit(id, 3)]);
        let end = [exit(1, 4), mapping(2, 2 * LINGER_NS, 100, 1, "own")];
        (start
            .into_iter()
            .chain([fork(2, 2)])
            .chain(storm)
            .chain(end))
        .for_each(|record| prologue.observe(&record));
        assert_eq!(prologue.processes.len(), LINGERING + 1);
        let expected = [
            mapping(2, 2, 20, 40, "under"),
            mapping(2, 2, 10, 15, "over"),
            mapping(2, 2 * LINGER_NS, 100, 1, "own"),
        ];
        assert_eq!(prologue.records()[1..], expected);
    }
}
