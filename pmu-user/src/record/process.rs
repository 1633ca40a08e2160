//! Side-band records: what is needed to put names to samples.

use std::ops::Range;
use std::path::PathBuf;

use super::{Address, Pid, Task, Tid, Time};
use crate::machine::Cpu;

/// A thread got a name. What existed before the start has time 0, here and in the others.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Comm {
    /// When.
    pub time: Time,
    /// Which thread.
    pub task: Task,
    /// The name, which may hold any character.
    pub name: String,
    /// Whether `exec` gave it, and so dropped the process's mappings.
    pub exec: bool,
}

/// What a process's arguments were a moment after it began, or was first sampled.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommandLine {
    /// When they were read.
    pub time: Time,
    /// Which process.
    pub pid: Pid,
    /// The program and its arguments, or the title that the process wrote over them.
    pub words: Vec<String>,
}

impl CommandLine {
    /// What lies beyond is left out.
    pub(crate) const MOST_BYTES: u64 = 4096;
}

/// A thread began. If its process is new, that starts with the parent's mappings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fork {
    /// When.
    pub time: Time,
    /// The new thread.
    pub task: Task,
    /// The thread that made it.
    pub parent: Task,
}

/// A thread ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exit {
    /// When.
    pub time: Time,
    /// Which thread.
    pub task: Task,
}

/// A thread got a CPU, or left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Switch {
    /// When.
    pub time: Time,
    /// Where, if that is known.
    pub cpu: Option<Cpu>,
    /// Which thread. One that has ended has no ids.
    pub task: Option<Task>,
    /// Which way.
    pub direction: SwitchDirection,
    /// The thread before or after it, if whole CPUs were watched.
    pub other: Option<Task>,
}

/// What a [`Switch`] did to its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SwitchDirection {
    /// It got the CPU.
    In,
    /// It left to wait for something.
    Out,
    /// It left, though it could have run on.
    Preempted,
}

/// The GNU build id of a binary.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BuildId(pub Vec<u8>);

/// A file or memory was mapped, over whatever was there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mmap {
    /// When.
    pub time: Time,
    /// By whom. The kernel and its modules belong to [`Pid::KERNEL`].
    pub task: Task,
    /// The first address.
    pub start: Address,
    /// The size in bytes.
    pub len: u64,
    /// The offset in the file. For the kernel, the address of the symbol that ends `path`.
    pub offset: u64,
    /// Whether it holds code.
    pub executable: bool,
    /// The path in the process's own mount namespace, or a name such as `[vdso]` or `//anon`.
    /// `[unmapped]` says that whatever was there is gone.
    pub path: PathBuf,
    /// The file's build id, if it was known.
    pub build_id: Option<BuildId>,
    /// Which file it is, if its build id was not known.
    pub(crate) inode: Option<Inode>,
}

/// A file, as the kernel knows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Inode {
    /// The major and minor number of its file system.
    pub device: [u32; 2],
    pub number: u64,
    /// Tells it from an earlier file that had its number. 0 if it is not known.
    pub generation: u64,
}

/// Code in the kernel.
pub enum KernelPart<'a> {
    /// Its own, with the symbol whose address is the mapping's offset.
    Text(&'a str),
    Module(String),
    Bpf(&'a str),
}

impl KernelPart<'_> {
    /// What the kernel's own code is called.
    pub const TEXT: &'static str = "[kernel.kallsyms]";
}

const HOLE: &str = "[unmapped]";

impl Mmap {
    /// Code of the kernel, a module or a BPF program. A program is not executable once it is unloaded.
    pub(crate) fn in_kernel(time: Time, start: Address, len: u64, name: &str) -> Self {
        Self {
            time,
            task: Task {
                pid: Pid::KERNEL,
                tid: Tid(0),
            },
            start,
            len,
            offset: 0,
            executable: true,
            path: name.into(),
            build_id: None,
            inode: None,
        }
    }

    /// Says that nothing is mapped in `range` any more.
    pub(crate) fn hole(time: Time, task: Task, range: Range<u64>) -> Self {
        Self {
            task,
            executable: false,
            ..Self::in_kernel(time, Address(range.start), range.end - range.start, HOLE)
        }
    }

    pub(crate) fn is_hole(&self) -> bool {
        !self.executable && self.path.as_os_str() == HOLE
    }

    /// Which part of the kernel it maps, unless it is a process's.
    pub(crate) fn kernel_part(&self) -> Option<KernelPart<'_>> {
        let path = self
            .path
            .to_str()
            .filter(|_| self.task.pid == Pid::KERNEL)?;
        Some(match path.strip_prefix(KernelPart::TEXT) {
            Some(symbol) => KernelPart::Text(symbol),
            None if path.starts_with("bpf_") => KernelPart::Bpf(path),
            // perf gives the path of a module's file.
            None => {
                let name = path.rsplit('/').next()?.split(".ko").next()?;
                KernelPart::Module(name.trim_matches(['[', ']']).replace('-', "_"))
            }
        })
    }

    pub(crate) fn is_bpf_program(&self) -> bool {
        matches!(self.kernel_part(), Some(KernelPart::Bpf(_)))
    }

    pub(crate) fn addresses(&self) -> Range<u64> {
        self.start.0..self.start.0.saturating_add(self.len)
    }
}
