//! Kernel settings that are put back.

use std::fs;
use std::path::{Path, PathBuf};

use super::{read, write};

/// A changed kernel setting. Dropping it restores the earlier value.
#[must_use = "dropping it undoes the change"]
pub struct Setting {
    path: PathBuf,
    earlier: String,
}

impl Setting {
    /// Changes a file such as `/sys/devices/system/cpu/smt/control`.
    #[track_caller]
    pub fn file(path: impl Into<PathBuf>, value: &str) -> Self {
        let path = path.into();
        let earlier = read(&path);
        write(&path, value);
        Self { path, earlier }
    }

    /// Changes a sysctl such as `kernel.perf_event_paranoid`.
    #[track_caller]
    pub fn sysctl(name: &str, value: &str) -> Self {
        Self::file(Path::new("/proc/sys").join(name.replace('.', "/")), value)
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        if let Err(error) = fs::write(&self.path, &self.earlier) {
            eprintln!("cannot restore {}: {error}", self.path.display());
        }
    }
}
