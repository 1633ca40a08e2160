//! The user's cache of binaries and symbols. It is private, and has a size limit.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io, thread};

use rustix::fs::{Access, AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
use rustix::thread::{Gid, Uid, set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use super::key::Key;
use crate::diagnostic::Diagnostic;
use crate::machine::build_id::open_regular;
use crate::machine::cache_folder;
use crate::symbols::diagnostics::about_symbols;
use crate::sys::Invoker;

const DEFAULT_MIB: u64 = 2048;
/// What the smallest file takes on a disk.
const BLOCK: u64 = 4096;

/// Who may read a copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    /// The cache's owner: under sudo, the user who ran it.
    User,
    /// Only root, since that user cannot read the original.
    Root,
}

#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    /// What `sudo pmu record` keeps is for the user who then runs `pmu report`.
    invoker: Option<Invoker>,
}

impl Cache {
    /// `None` for a user without a home.
    pub fn from_environment() -> Option<Self> {
        let invoker = Invoker::through_sudo();
        let account = invoker.as_ref().and_then(|user| user.account.as_ref());
        let home = account.map(|account| account.home.clone());
        let folder = cache_folder(home.or_else(env::home_dir))?;
        Some(Self { folder, invoker })
    }

    /// The most bytes that it holds.
    pub fn limit() -> io::Result<u64> {
        let text = env::var_os("PMU_CACHE_MB").unwrap_or_default();
        let mebibytes = match text.to_string_lossy().trim() {
            "" => DEFAULT_MIB,
            text => text.parse().map_err(|_| {
                io::Error::other(format!("PMU_CACHE_MB is `{text}`, not a whole number"))
            })?,
        };
        Ok(mebibytes.saturating_mul(1 << 20))
    }

    pub fn is_through_sudo(&self) -> bool {
        self.invoker.is_some()
    }

    pub fn failed(&self, error: &io::Error) -> Diagnostic {
        about_symbols(format!(
            "cannot keep symbols in {}: {error}",
            self.folder.display()
        ))
    }

    pub fn open(&self, key: &Key) -> Option<File> {
        open_regular(&self.folder.join(key.as_str())).ok()
    }

    /// Who may read a copy of `file`, which was mapped from `path`.
    pub fn readers_of(&self, file: &File, path: &Path) -> Readers {
        let denied = |path: &Path| {
            rustix::fs::access(path, Access::READ_OK) == Err(rustix::io::Errno::ACCESS)
        };
        // The path has its folders' rights, and the descriptor those of a container's file.
        match self.invoker.is_some()
            && !matches!(
                self.as_user(|| Ok(denied(path) || denied(&link_to(file)))),
                Ok(false)
            ) {
            true => Readers::Root,
            false => Readers::User,
        }
    }

    /// Makes a copy the youngest, if there is one.
    pub fn renew(&self, key: &Key, readers: Readers) -> bool {
        let now = Timespec {
            tv_sec: 0,
            tv_nsec: UTIME_NOW,
        };
        let times = Timestamps {
            last_access: now,
            last_modification: now,
        };
        let touch = |path: &Path| Ok(utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?);
        self.within(key, readers, touch).is_ok()
    }

    /// Adds a file that `fill` writes. It appears whole or not at all.
    pub fn save(
        &self,
        key: &Key,
        readers: Readers,
        fill: impl FnOnce(&mut File) -> io::Result<()> + Send,
    ) -> io::Result<()> {
        self.within(key, readers, |path| {
            let mut copy = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
            fill(copy.as_file_mut())?;
            copy.persist(path)?;
            Ok(())
        })
    }

    /// Gives a file a second key in the same folder.
    pub fn link(&self, key: &Key, second: &Key, readers: Readers) -> io::Result<()> {
        self.within(key, readers, |path| {
            fs::hard_link(path, path.with_file_name(second.folder_and_name().1))
        })
    }

    pub fn remove(&self, key: &Key) {
        // It may never have been made.
        let _ = self.within(key, Readers::User, |path| fs::remove_file(path));
    }

    /// Removes the oldest files until the rest take at most `limit` bytes.
    pub fn trim(&self, limit: u64) -> io::Result<()> {
        self.as_user(|| {
            let folders = Key::FOLDERS.map(|folder| fs::read_dir(self.folder.join(folder)));
            let mut files: Vec<_> = (folders.into_iter().flatten().flatten().flatten())
                .filter_map(|entry| {
                    let file = entry.metadata().ok().filter(|file| file.is_file())?;
                    let bytes = file.len().max(BLOCK).div_ceil(file.nlink().max(1));
                    Some((file.modified().ok()?, bytes, entry.path()))
                })
                .collect();
            files.sort_unstable();
            let mut total = 0_u64;
            for (_, bytes, path) in files.into_iter().rev() {
                total = total.saturating_add(bytes);
                if total > limit {
                    // Another recorder may have been quicker.
                    let _ = fs::remove_file(path);
                }
            }
            Ok(())
        })
    }

    /// Runs `work` on the path of `key`, as whoever is to own the file.
    fn within<T: Send>(
        &self,
        key: &Key,
        readers: Readers,
        work: impl FnOnce(&Path) -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let (folder, name) = key.folder_and_name();
        let folder = self.folder.join(folder);
        let create = || (fs::DirBuilder::new().recursive(true).mode(0o700)).create(&folder);
        if readers == Readers::User {
            return self.as_user(|| create().and_then(|()| work(&folder.join(name))));
        }
        // The user's links must not lead root to a folder in which the user cannot write.
        let opened = self.as_user(|| {
            let opened = create().and_then(|()| File::open(&folder))?;
            rustix::fs::access(link_to(&opened), Access::WRITE_OK)?;
            Ok(opened)
        })?;
        work(&link_to(&opened).join(name))
    }

    /// Under sudo, runs `work` in a thread that has given up root.
    fn as_user<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let Some(user) = &self.invoker else {
            return work();
        };
        let act = || {
            let groups = user.account.iter().flat_map(|account| &account.groups);
            let groups: Vec<_> = groups.map(|&id| Gid::from_raw_unchecked(id)).collect();
            let (uid, gid) = (
                Uid::from_raw_unchecked(user.uid),
                Gid::from_raw_unchecked(user.gid),
            );
            set_thread_groups(&groups)?;
            set_thread_res_gid(gid, gid, gid)?;
            set_thread_res_uid(uid, uid, uid)?;
            work()
        };
        thread::scope(|scope| {
            thread::Builder::new()
                .spawn_scoped(scope, act)?
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// A path that leads to an open file.
pub fn link_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
