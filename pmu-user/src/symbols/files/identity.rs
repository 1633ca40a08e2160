//! What tells one file from another.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::machine::build_id::{self, open_regular};
use crate::record::BuildId;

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
