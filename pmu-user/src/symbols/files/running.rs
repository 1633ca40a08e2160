//! The files of running processes, reached through `/proc`.

use std::fs::{self, File};
use std::io::Write as _;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::provenance::boot_time;
use crate::machine::procfs;
use crate::record::{Mmap, Pid, Tid};

/// A mapping's path without the mark that the kernel adds once the file is gone.
pub fn without_deleted(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    Path::new(std::ffi::OsStr::from_bytes(
        bytes.strip_suffix(b" (deleted)").unwrap_or(bytes),
    ))
}

/// Where the file that a running process mapped may be, if its path does not lead us to it: the
/// process is in a container, or the file was deleted or replaced.
pub fn places_of(mmap: &Mmap) -> [PathBuf; 3] {
    let tid = Tid(mmap.task.pid.0);
    [
        procfs::mapped_file(tid, mmap.addresses()),
        format!("/proc/{}/exe", tid.0).into(),
        procfs::as_seen_by(tid, &mmap.path),
    ]
}

/// When the process that now has this id began.
pub fn started(pid: Pid) -> Option<SystemTime> {
    let status = fs::read(format!("/proc/{}/stat", pid.0)).ok()?;
    // The name before it may hold spaces and brackets.
    let after_name = str::from_utf8(status.rsplit(|&byte| byte == b')').next()?).ok()?;
    let ticks: u64 = after_name.split_whitespace().nth(19)?.parse().ok()?;
    let since_boot = ticks.saturating_mul(1000) / rustix::param::clock_ticks_per_second();
    boot_time()?.checked_add(Duration::from_millis(since_boot))
}

/// A copy of the vdso that the running kernel gave this process.
pub fn own_vdso() -> Option<File> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.ends_with(" [vdso]"))?;
    let mut bounds = line
        .split(['-', ' '])
        .map(|word| u64::from_str_radix(word, 16).ok());
    let (start, end) = (bounds.next()??, bounds.next()??);
    let mut bytes = vec![0; usize::try_from(end.checked_sub(start)?).ok()?];
    File::open("/proc/self/mem")
        .ok()?
        .read_exact_at(&mut bytes, start)
        .ok()?;
    let mut copy =
        File::from(rustix::fs::memfd_create("vdso", rustix::fs::MemfdFlags::CLOEXEC).ok()?);
    copy.write_all(&bytes).ok()?;
    Some(copy)
}
