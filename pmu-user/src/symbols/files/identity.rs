//! What tells one file from another.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use object::{Object, ObjectSection, ReadCache};
use rustix::fs::{fstatfs, major, minor};

use super::provenance::Provenance;
use crate::machine::build_id::{self, open_regular};
use crate::record::{BuildId, Inode, Time};
use crate::symbols::elf::{Elf, has_dwarf};

/// The two clocks of a recording are not read at the very same moment.
const SLACK: Duration = Duration::from_millis(20);

/// What a recording says of a binary.
#[derive(Clone, Copy)]
pub struct MappedFile<'a> {
    pub path: &'a Path,
    pub build_id: Option<&'a BuildId>,
    pub inode: Option<Inode>,
    pub first_mapped: Time,
}

impl MappedFile<'_> {
    pub fn is_vdso(&self) -> bool {
        self.path == Path::new("[vdso]")
    }

    /// Says why `file` cannot be trusted to be this one.
    pub fn check(&self, file: &File, provenance: &Provenance) -> Result<(), String> {
        match self.build_id {
            Some(id) if id.matches(build_id::of_file(file)) => Ok(()),
            Some(id) => Err(format!(
                "it is not the file that ran, whose build id is {}",
                id.hex()
            )),
            None => self.doubt(file, provenance).map_or(Ok(()), |doubt| {
                Err(format!("the recording has no build id for it, and {doubt}"))
            }),
        }
    }

    fn doubt(&self, file: &File, provenance: &Provenance) -> Option<&'static str> {
        if !provenance.this_host {
            return Some("was made on another machine");
        }
        if self.is_vdso() {
            return (!provenance.this_kernel).then_some("was made under another kernel");
        }
        if self.inode.is_some_and(|inode| !is_inode(file, inode)) {
            return Some("another file is at that path");
        }
        // `perf inject --jit` writes these after the run, and names them for their process and code.
        if self
            .path
            .file_name()?
            .as_encoded_bytes()
            .starts_with(b"jitted-")
        {
            return None;
        }
        let (mapped, changed) = self.times(file, provenance)?;
        (changed > mapped.checked_add(SLACK)?).then_some("the file has changed since")
    }

    /// Whether `file` is younger than the mapping, or too close to it in age to tell.
    pub fn may_have_changed(&self, file: &File, provenance: &Provenance) -> bool {
        (self.times(file, provenance))
            .is_some_and(|(mapped, changed)| changed.checked_add(SLACK) > Some(mapped))
    }

    /// When it was mapped, and when `file` last changed.
    fn times(&self, file: &File, provenance: &Provenance) -> Option<(SystemTime, SystemTime)> {
        let mapped = (provenance.wall_time(self.first_mapped)).or(provenance.written)?;
        Some((mapped, changed(&file.metadata().ok()?)?))
    }
}

/// When a file last changed. No program can set its `ctime`, but deleting it moves that too.
fn changed(file: &fs::Metadata) -> Option<SystemTime> {
    match file.nlink() {
        0 => file.modified().ok(),
        _ => UNIX_EPOCH.checked_add(Duration::new(
            file.ctime().try_into().ok()?,
            file.ctime_nsec() as u32,
        )),
    }
}

/// What two files with one build id may differ in: GNU ld does not hash the symbols' names, and
/// `strip` keeps the id.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Variant {
    names_crc: Option<u32>,
    has_dwarf: bool,
    len: u64,
}

impl Variant {
    pub fn of(file: &File) -> Self {
        let data = ReadCache::new(file);
        let Ok(elf) = Elf::parse(&data) else {
            return Self::default();
        };
        let crc = |names: &[u8]| {
            let mut crc = flate2::Crc::new();
            crc.update(names);
            crc.sum()
        };
        let names = elf
            .section_by_name(".strtab")
            .and_then(|names| names.data().ok());
        Self {
            names_crc: names.map(crc),
            has_dwarf: has_dwarf(&elf),
            len: file.metadata().map_or(0, |file| file.len()),
        }
    }

    pub fn has_names(self) -> bool {
        self.names_crc.is_some()
    }

    /// Whether it has been stripped of no more than `other` has.
    pub fn is_as_full_as(self, other: Self) -> bool {
        (self.has_names(), self.has_dwarf) >= (other.has_names(), other.has_dwarf)
    }
}

/// Whether `file` is the one that the kernel called `inode`.
pub fn is_inode(file: &File, inode: Inode) -> bool {
    let (Ok(status), Ok(system)) = (file.metadata(), fstatfs(file)) else {
        return false;
    };
    let device = [major(status.dev()), minor(status.dev())];
    // overlayfs, btrfs and NFS show devices of their own making, and overlayfs more bits of the number.
    match device[0] == 0 && system.f_type != libc::TMPFS_MAGIC {
        true => FileId::new(&status).has_number_of(inode),
        false => (device, status.ino()) == (inode.device, inode.number),
    }
}

/// Tells one file from another, and from an earlier state of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
    len: u64,
    modified: (i64, i64),
}

impl FileId {
    pub fn new(metadata: &fs::Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            len: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }

    pub fn has_number_of(self, inode: Inode) -> bool {
        self.inode as u32 == inode.number as u32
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
    pub(crate) fn matches(&self, id: Option<Vec<u8>>) -> bool {
        let fit = |mut id: Vec<u8>| {
            id.resize(20, 0);
            id
        };
        id.map(fit) == Some(fit(self.0.clone()))
    }

    /// `.build-id/ab/cdef…`, the layout of perf's cache and of debug folders.
    pub(super) fn link(&self) -> String {
        let hex = self.hex();
        let (folder, rest) = hex.split_at(hex.len().min(2));
        format!(".build-id/{folder}/{rest}")
    }

    /// The file at `path`, if it has this id.
    pub(crate) fn open(&self, path: &Path) -> Option<File> {
        open_regular(path)
            .ok()
            .filter(|file| self.matches(build_id::of_file(file)))
    }
}
