//! Where a process's `/tmp/perf-PID.map` is.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::machine::build_id::open_regular;
use crate::machine::procfs;
use crate::record::{Pid, Tid};
use crate::symbols::files::FileId;

/// Where a process's map is or will be.
pub struct MapFile {
    path: PathBuf,
    /// A container's `/tmp`, which stays readable through this after the container is gone.
    folder: Option<File>,
}

impl MapFile {
    pub fn at(path: PathBuf) -> Self {
        Self { path, folder: None }
    }

    /// The map of a process that shares our `/tmp` and our process ids.
    pub fn usual(pid: Pid) -> Self {
        Self::at(format!("/tmp/perf-{}.map", pid.0).into())
    }

    /// The map of a running process that has its own `/tmp` or its own process ids.
    pub fn contained(pid: Pid) -> Option<Self> {
        let inner = procfs::inner_pid(pid).unwrap_or(pid);
        let theirs = procfs::as_seen_by(Tid(pid.0), Path::new("/tmp"));
        let folder = File::options()
            .read(true)
            .custom_flags(libc::O_PATH | libc::O_DIRECTORY)
            .open(theirs)
            .ok()?;
        if FileId::at(Path::new("/tmp")).is_some_and(|ours| {
            folder
                .metadata()
                .is_ok_and(|theirs| ours.same_file(FileId::new(&theirs)))
        }) {
            return (inner != pid).then(|| Self::usual(inner));
        }
        Some(Self {
            path: format!("/proc/self/fd/{}/perf-{}.map", folder.as_raw_fd(), inner.0).into(),
            folder: Some(folder),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn open(&self) -> Option<File> {
        // A container's link would be followed in our file system, not in its own.
        if self.folder.is_some() && self.path.is_symlink() {
            return None;
        }
        open_regular(&self.path).ok()
    }
}
