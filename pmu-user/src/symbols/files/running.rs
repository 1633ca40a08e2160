//! The files of running processes, reached through `/proc`.

use std::fs::{self, File};
use std::io::Write as _;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::identity::FileId;
use crate::machine::build_id::open_regular;
use crate::machine::procfs;
use crate::record::{Mmap, Tid};

/// A mapping's path without the mark that the kernel adds once the file is gone.
pub fn without_deleted(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    Path::new(std::ffi::OsStr::from_bytes(
        bytes.strip_suffix(b" (deleted)").unwrap_or(bytes),
    ))
}

/// The file that a running process mapped, if its path does not lead us to it: the process is
/// in a container, or the file was deleted or replaced.
pub fn out_of_reach(mmap: &Mmap) -> Option<File> {
    let pid = mmap.task.pid;
    let ours = FileId::at(&mmap.path);
    let theirs = procfs::as_seen_by(Tid(pid.0), &mmap.path);
    let mapped = procfs::mapped_file(Tid(pid.0), mmap.addresses());
    let program = PathBuf::from(format!("/proc/{}/exe", pid.0));
    // After an exec or an munmap, these two links lead to other files.
    let still_ours = |link: &PathBuf| {
        fs::read_link(link)
            .is_ok_and(|target| without_deleted(&target) == without_deleted(&mmap.path))
    };
    for place in [mapped, program]
        .into_iter()
        .filter(still_ours)
        .chain([theirs])
    {
        match (FileId::at(&place), &mmap.build_id) {
            (None, _) => {}
            (id, _) if id == ours => return None,
            (_, Some(id)) => {
                if let Some(file) = id.open(&place) {
                    return Some(file);
                }
            }
            (_, None) => {
                if let Ok(file) = open_regular(&place) {
                    return Some(file);
                }
            }
        }
    }
    None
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
