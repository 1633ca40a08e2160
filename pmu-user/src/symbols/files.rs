//! Where binaries and their debug files are looked for.

use std::env;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::elf::DebugLink;
use crate::machine::build_id::{self, open_regular};
use crate::machine::cache_folder;
use crate::machine::procfs;
use crate::record::{BuildId, Mmap, Pid, Tid};
use crate::sys::Invoker;

/// Tells one file from another, and from an earlier state of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
    modified: (i64, i64),
}

impl FileId {
    pub fn new(metadata: &fs::Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }

    pub fn same_file(self, other: Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }

    pub fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::new)
    }
}

impl BuildId {
    /// In hexadecimal, as tools show it.
    pub(crate) fn hex(&self) -> String {
        self.0.iter().fold(String::new(), |mut text, byte| {
            let _ = write!(text, "{byte:02x}");
            text
        })
    }

    /// Whether a file's id is this one. A recording cuts or pads ids to 20 bytes.
    pub(super) fn matches(&self, id: Option<Vec<u8>>) -> bool {
        let fit = |mut id: Vec<u8>| {
            id.resize(20, 0);
            id
        };
        id.map(fit) == Some(fit(self.0.clone()))
    }

    /// `.build-id/ab/cdef…`, the layout of perf's cache and of debug folders.
    fn link(&self) -> String {
        let hex = self.hex();
        let (folder, rest) = hex.split_at(hex.len().min(2));
        format!(".build-id/{folder}/{rest}")
    }

    /// The file at `path`, if it has this id.
    pub(super) fn open(&self, path: &Path) -> Option<File> {
        open_regular(path)
            .ok()
            .filter(|file| self.matches(build_id::of_file(file)))
    }
}

/// The folders that hold copies and debug files.
pub struct Folders {
    cache: Option<PathBuf>,
    perf_cache: Option<PathBuf>,
    debug: Vec<PathBuf>,
}

impl Folders {
    pub fn from_environment() -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        // What `sudo pmu record` keeps is for the user who then runs `pmu report`.
        let invoker = Invoker::through_sudo().and_then(|user| user.account);
        let home = invoker.map(|account| account.home).or_else(env::home_dir);
        let mut debug = vec![PathBuf::from("/usr/lib/debug")];
        debug.extend(variable("PMU_DEBUG_DIRS").iter().flat_map(env::split_paths));
        Self {
            cache: cache_folder(home),
            perf_cache: variable("PERF_BUILDID_DIR")
                .map(PathBuf::from)
                .or_else(|| Some(env::home_dir()?.join(".debug"))),
            debug,
        }
    }

    /// Where our copy of a binary belongs.
    pub fn kept_binary(&self, id: &BuildId) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.join("build-id").join(id.hex()))
    }

    /// Where our copy of a kernel's kallsyms belongs.
    pub fn kept_kallsyms(&self, id: &BuildId) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.join("kallsyms").join(id.hex()))
    }

    /// Where our copy of a process's perf map belongs.
    pub fn kept_perf_map(&self, run: u64, pid: Pid) -> Option<PathBuf> {
        Some(
            self.cache
                .as_ref()?
                .join(format!("perf-maps/{run}-{}.map", pid.0)),
        )
    }

    /// A file in perf's cache: `elf`, `debug`, `vdso` or `kallsyms`.
    pub fn kept_by_perf(&self, id: &BuildId, name: &str) -> Option<PathBuf> {
        Some(self.perf_cache.as_ref()?.join(id.link()).join(name))
    }

    /// A copy of the binary with this id.
    pub fn copy_of(&self, id: &BuildId) -> Option<File> {
        [
            self.kept_binary(id),
            self.kept_by_perf(id, "elf"),
            self.kept_by_perf(id, "vdso"),
        ]
        .into_iter()
        .flatten()
        .chain(self.debug.iter().map(|folder| folder.join(id.link())))
        .find_map(|path| id.open(&path))
    }

    /// The debug file of the binary at `path`.
    pub fn debug_file(
        &self,
        path: &Path,
        id: Option<&[u8]>,
        link: Option<DebugLink>,
    ) -> Option<File> {
        let mut places = Vec::new();
        if let (Some(link), Some(folder)) = (&link, path.parent()) {
            let mirrors = self.debug.iter().map(|root| beneath(root, folder));
            let folders = [folder.to_owned(), folder.join(".debug")]
                .into_iter()
                .chain(mirrors);
            places.extend(
                folders
                    .map(|folder| folder.join(link.name))
                    .filter(|place| place != path),
            );
        }
        let Some(id) = id.map(|id| BuildId(id.to_vec())) else {
            let crc = link?.crc;
            let mut files = places.iter().filter_map(|place| open_regular(place).ok());
            return files.find(|file| crc_of(file) == Some(crc));
        };
        places.extend(
            self.debug
                .iter()
                .map(|folder| folder.join(id.link() + ".debug")),
        );
        places.extend(self.kept_by_perf(&id, "debug"));
        places.iter().find_map(|place| id.open(place))
    }
}

fn crc_of(file: &File) -> Option<u32> {
    let mut reader = flate2::CrcReader::new(file);
    io::copy(&mut reader, &mut io::sink()).ok()?;
    Some(reader.crc().sum())
}

/// An absolute path as seen from outside `root`.
fn beneath(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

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
