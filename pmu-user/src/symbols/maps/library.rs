//! Something that is mapped: a binary, the kernel, a module, or a kind of memory.

use std::path::PathBuf;
use std::time::SystemTime;

use crate::record::{BuildId, Mmap, Pid};

/// A [`Library`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LibraryId(pub(super) u32);

impl LibraryId {
    /// The kernel without its modules.
    pub const KERNEL: Self = Self(0);

    /// Ids count up from 0.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A binary, the kernel, a module, or a kind of memory.
pub struct Library {
    /// A path, or a name such as `[kernel.kallsyms]`, `[ext4]`, `[vdso]`, `[jit]` or `[heap]`.
    pub name: String,
    pub build_id: Option<BuildId>,
    pub kind: LibraryKind,
    pub(super) path: PathBuf,
    pub(super) first_mapped: Option<SystemTime>,
}

impl Library {
    /// The name without its folders.
    pub fn file_name(&self) -> &str {
        file_name(&self.name)
    }
}

/// A library's name without its folders.
pub fn file_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// Where the names for a mapping come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LibraryKind {
    Kernel,
    Binary,
    Vdso,
    Jit,
    /// Nowhere.
    Memory,
}

impl LibraryKind {
    pub fn of(mmap: &Mmap) -> Self {
        let path = mmap.path.to_string_lossy();
        let anonymous = [
            "//anon",
            "[anon",
            "[heap",
            "[stack",
            "/dev/zero",
            "/anon_hugepage",
            "/SYSV",
            "/memfd:",
        ];
        if mmap.task.pid == Pid::KERNEL {
            Self::Kernel
        } else if !mmap.executable {
            Self::Memory
        } else if path == "[vdso]" {
            // A 32-bit process has another vdso than ours.
            if mmap.start.0 > u32::MAX.into() {
                Self::Vdso
            } else {
                Self::Memory
            }
        } else if mmap.build_id.is_none() && anonymous.iter().any(|name| path.starts_with(name)) {
            Self::Jit
        } else if path.starts_with('/') {
            Self::Binary
        } else {
            Self::Memory
        }
    }
}
