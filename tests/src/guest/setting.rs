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

/// A lower `kernel.perf_event_max_sample_rate` on a machine with a PMU, until it is dropped.
///
/// Those boot with the kernel's own lowering switched off, and it then refuses any change.
#[must_use = "dropping it undoes the change"]
pub struct SampleRateLimit(String);

impl SampleRateLimit {
    const PATH: &str = "/proc/sys/kernel/perf_event_max_sample_rate";

    /// Throttles every event that samples more often than this in a second.
    #[track_caller]
    pub fn new(rate: u32) -> Self {
        let earlier = read(Self::PATH);
        Self::set(&rate.to_string());
        Self(earlier)
    }

    fn set(rate: &str) {
        let _lowering = Setting::sysctl("kernel.perf_cpu_time_max_percent", "99");
        write(Self::PATH, rate);
    }
}

impl Drop for SampleRateLimit {
    fn drop(&mut self) {
        Self::set(&self.0);
    }
}
