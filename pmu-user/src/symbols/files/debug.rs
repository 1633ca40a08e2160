//! Where the debug information that a binary refers to is looked for.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use object::{Object, ReadCache};

use super::cache::link_to;
use super::key::Key;
use super::search::{FileSearch, beneath};
use crate::machine::build_id::{self, open_regular};
use crate::record::BuildId;
use crate::symbols::elf::{DebugLink, Elf, has_dwarf};

/// How a binary names its debug file.
struct Reference {
    id: Option<BuildId>,
    link: Option<DebugLink>,
    has_symtab: bool,
}

impl Reference {
    /// `None` if the binary lacks nothing.
    fn of(binary: &File) -> Option<Self> {
        let data = ReadCache::new(binary);
        let elf = Elf::parse(&data).ok()?;
        let has_symtab = elf.symbol_table().is_some();
        (!has_symtab || !has_dwarf(&elf)).then(|| Self {
            id: elf.build_id().ok().flatten().map(|id| BuildId(id.into())),
            link: DebugLink::of(&elf),
            has_symtab,
        })
    }

    fn fits(&self, file: &File) -> bool {
        match (&self.id, &self.link) {
            (Some(id), _) => id.matches(build_id::of_file(file)),
            (None, link) => link
                .as_ref()
                .is_some_and(|link| crc_of(file) == Some(link.crc)),
        }
    }

    /// The file that the link names: beside the binary at `path`, or under its path in `roots`.
    fn linked(&self, path: &Path, roots: &[PathBuf]) -> Option<File> {
        let (link, folder) = (self.link.as_ref()?, path.parent()?);
        let mirrors = roots.iter().map(|root| beneath(root, folder));
        let folders = [folder.to_owned(), folder.join(".debug")].into_iter();
        (folders.chain(mirrors).map(|folder| folder.join(&link.name)))
            .filter(|place| place != path)
            .find_map(|place| open_regular(&place).ok().filter(|file| self.fits(file)))
    }
}

/// The debug file that lies beside a binary, and that the next build will replace with it.
pub fn debug_file_beside(binary: &File, path: &Path) -> Option<File> {
    Reference::of(binary)?.linked(path, &[])
}

impl FileSearch {
    /// The debug file of `binary`, which ran from `path`. It is downloaded only for what is wanted.
    pub fn debug_file(
        &mut self,
        binary: &File,
        path: &Path,
        key: &Key,
        dwarf: bool,
    ) -> Option<File> {
        let (reference, debug) = (Reference::of(binary)?, key.debug());
        let file = (self.copy(&debug).filter(|file| reference.fits(file)))
            .or_else(|| reference.linked(&self.in_symfs(path)?, &[]))
            .or_else(|| reference.linked(path, &self.debug_folders))
            .or_else(|| self.by_build_id(reference.id.as_ref()?))
            .or_else(|| {
                let id = reference
                    .id
                    .as_ref()
                    .filter(|_| dwarf || !reference.has_symtab)?;
                self.download(id, "debuginfo", &debug)
            })?;
        Some(self.using(&debug, file))
    }

    /// The file with the DWARF that `dwz` found several binaries to share.
    pub fn supplement(&mut self, id: &BuildId, path: &Path) -> Option<File> {
        let key = Key::binary(id).debug();
        let file = (self
            .copy(&key)
            .filter(|file| id.matches(build_id::of_file(file))))
        .or_else(|| id.open(&self.in_symfs(path)?))
        .or_else(|| id.open(path))
        .or_else(|| self.by_build_id(id))
        .or_else(|| self.download(id, "debuginfo", &key))?;
        Some(self.using(&key, file))
    }

    /// What `read` makes of the first file of split DWARF that it takes: a copy, or one at `paths`.
    pub fn split_dwarf<T>(
        &mut self,
        key: &Key,
        paths: &[PathBuf],
        read: impl Fn(&File) -> Option<T>,
    ) -> Option<T> {
        let copy = self.copy(key);
        let places = paths
            .iter()
            .flat_map(|path| [self.in_symfs(path), Some(path.clone())]);
        let mut files = copy
            .into_iter()
            .chain(places.filter_map(|path| open_regular(&path?).ok()));
        let (found, file) = files.find_map(|file| Some((read(&file)?, file)))?;
        self.using(key, file);
        Some(found)
    }

    fn by_build_id(&self, id: &BuildId) -> Option<File> {
        (self
            .debug_folders
            .iter()
            .map(|folder| folder.join(id.link() + ".debug")))
        .chain(self.kept_by_perf(id, "debug"))
        .find_map(|place| id.open(&place))
    }
}

/// Where an open file lies, past all links.
pub fn real_path(file: &File) -> PathBuf {
    fs::read_link(link_to(file)).unwrap_or_default()
}

fn crc_of(mut file: &File) -> Option<u32> {
    file.rewind().ok()?;
    let mut reader = flate2::CrcReader::new(file);
    io::copy(&mut reader, &mut io::sink()).ok()?;
    Some(reader.crc().sum())
}
