//! The names under which the cache and an archive hold their files.

use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::record::{BuildId, Inode, Pid, Time};

/// `FOLDER/NAME`, made of numbers alone: no recording can choose the path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key(String);

impl Key {
    pub const FOLDERS: [&str; 5] = ["build-id", "dwo", "files", "kallsyms", "perf-maps"];

    pub fn binary(id: &BuildId) -> Self {
        Self(format!("build-id/{:.40}", id.hex()))
    }

    /// What one run mapped, if it has no build id.
    pub fn unidentified(run: u64, path: &Path, inode: Option<Inode>) -> Self {
        let mut checksum = flate2::Crc::new();
        checksum.update(path.as_os_str().as_bytes());
        let Inode {
            device: [major, minor],
            number,
            generation,
        } = inode.unwrap_or_default();
        let path = checksum.sum();
        Self(format!(
            "files/{run:x}-{path:x}-{major:x}.{minor:x}-{number:x}-{generation:x}"
        ))
    }

    /// A file as it is now, so that the runs that map it can share one copy.
    pub fn content(file: &Metadata) -> Self {
        let (device, number, len) = (file.dev(), file.ino(), file.len());
        let (seconds, nanoseconds) = (file.ctime(), file.ctime_nsec());
        Self(format!(
            "files/{device:x}-{number:x}-{len:x}-{seconds}.{nanoseconds}"
        ))
    }

    /// The symbols of a kernel or a module.
    pub fn kallsyms(id: &BuildId) -> Self {
        Self(format!("kallsyms/{:.40}", id.hex()))
    }

    /// The names of the JIT code of the process that had `pid` from `started` on.
    pub fn jit(run: u64, pid: Pid, started: Time) -> Self {
        Self(format!("perf-maps/{run}-{}-{}.map", pid.0, started.0))
    }

    /// A container's perf map, as pmu 0.1.0 kept it.
    pub fn untimed_jit(run: u64, pid: Pid) -> Self {
        Self(format!("perf-maps/{run}-{}.map", pid.0))
    }

    pub fn dwo(id: u64) -> Self {
        Self(format!("dwo/{id:016x}"))
    }

    /// The debug file of this binary.
    pub fn debug(&self) -> Self {
        Self(format!("{}.debug", self.0))
    }

    /// The package of this binary's split DWARF.
    pub fn dwp(&self) -> Self {
        Self(format!("{}.dwp", self.0))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn folder_and_name(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or_default()
    }
}
