//! Where binaries and copies are looked for.

use std::env;
use std::fs::File;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use object::{FileKind, ReadCache};
use rustc_hash::FxHashSet;

use super::cache::Cache;
use super::identity::{MappedFile, Variant};
use super::key::Key;
use super::provenance::Provenance;
use super::running::own_vdso;
#[cfg(feature = "cli")]
use super::{archive::Archive, cache::Readers, debuginfod::Debuginfod};
use crate::machine::build_id::{self, open_regular};
use crate::record::{BuildId, Header};
use crate::symbols::diagnostics::{Diagnostics, about_symbols};

/// Finds the files for one stream of records.
pub struct FileSearch {
    pub provenance: Provenance,
    pub diagnostics: Diagnostics,
    cache: Option<Cache>,
    perf_cache: Option<PathBuf>,
    pub(super) debug_folders: Vec<PathBuf>,
    symfs: Option<PathBuf>,
    #[cfg(feature = "cli")]
    archive: Option<Archive>,
    #[cfg(feature = "cli")]
    debuginfod: Debuginfod,
    used: Option<UsedFiles>,
}

/// The files that names came from, for an archive.
#[derive(Default)]
struct UsedFiles {
    keys: FxHashSet<Key>,
    fresh: Vec<(Key, io::Result<File>)>,
}

impl FileSearch {
    pub fn new(header: &Header, live: bool) -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let (symfs, system) = (header.stored.symfs.clone(), Path::new("/usr/lib/debug"));
        let mut debug_folders = Vec::from_iter(symfs.iter().map(|root| beneath(root, system)));
        debug_folders.push(system.to_owned());
        debug_folders.extend(variable("PMU_DEBUG_DIRS").iter().flat_map(env::split_paths));
        Self {
            provenance: Provenance::new(header, live),
            diagnostics: Diagnostics::default(),
            cache: Cache::from_environment(),
            perf_cache: variable("PERF_BUILDID_DIR")
                .map(PathBuf::from)
                .or_else(|| Some(env::home_dir()?.join(".debug"))),
            debug_folders,
            symfs,
            // The recording came out of it, so its members have been listed once.
            #[cfg(feature = "cli")]
            archive: (header.stored.archive.clone()).and_then(|file| Archive::new(file).ok()),
            // A live run would lose samples while it waits.
            #[cfg(feature = "cli")]
            debuginfod: if live {
                Debuginfod::default()
            } else {
                Debuginfod::from_environment()
            },
            used: None,
        }
    }

    pub fn key(&self, mapped: MappedFile) -> Key {
        let run = self.provenance.run().unwrap_or(0);
        (mapped.build_id).map_or_else(
            || Key::unidentified(run, mapped.path, mapped.inode),
            Key::binary,
        )
    }

    /// The file that was mapped, or why none can be trusted to be it.
    pub fn binary(&mut self, mapped: MappedFile) -> Result<File, String> {
        let key = self.key(mapped);
        let fits = |file: &File| {
            mapped
                .build_id
                .is_none_or(|id| id.matches(build_id::of_file(file)))
        };
        let given = (self.archived(&key).filter(fits))
            .or_else(|| open_regular(&self.in_symfs(mapped.path)?).ok().filter(fits));
        let file = match (given, mapped.build_id) {
            (Some(file), _) => file,
            // The recorder made this copy when it could still tell which file ran.
            (None, None)
                if !self.provenance.live
                    && let Some(file) = self.cached(&key) =>
            {
                file
            }
            (None, None) => self.at_its_path(mapped)?,
            (None, Some(id)) => match (self.at_its_path(mapped), self.cached(&key).filter(fits)) {
                // The file may have been stripped since, or built again with the same id.
                (Ok(file), Some(copy))
                    if mapped.may_have_changed(&file, &self.provenance)
                        && let kept = Variant::of(&copy)
                        && kept.has_names()
                        && kept.is_as_full_as(Variant::of(&file)) =>
                {
                    copy
                }
                (Ok(file), _) | (Err(_), Some(file)) => file,
                (Err(reason), None) => (self.others_copy(id))
                    .or_else(|| self.download(id, "executable", &key))
                    .ok_or(reason)?,
            },
        };
        // A recording may name any path, and must not get what is there into an archive.
        let is_elf = FileKind::parse(&ReadCache::new(&file)).is_ok();
        Ok(if is_elf { self.using(&key, file) } else { file })
    }

    /// The file at the recorded path, if it is the one that ran.
    pub fn at_its_path(&self, mapped: MappedFile) -> Result<File, String> {
        let file = match mapped.is_vdso() {
            true => own_vdso().ok_or("this process has none to read")?,
            false => open_regular(mapped.path).map_err(|error| error.to_string())?,
        };
        mapped.check(&file, &self.provenance).map(|()| file)
    }

    fn others_copy(&self, id: &BuildId) -> Option<File> {
        let perfs = ["elf", "vdso"].map(|name| self.kept_by_perf(id, name));
        (perfs.into_iter().flatten())
            .chain((self.debug_folders.iter()).map(|folder| folder.join(id.link())))
            .find_map(|path| id.open(&path))
    }

    /// A file in perf's cache: `elf`, `debug`, `vdso` or `kallsyms`.
    pub fn kept_by_perf(&self, id: &BuildId, name: &str) -> Option<PathBuf> {
        Some(self.perf_cache.as_ref()?.join(id.link()).join(name))
    }

    /// Where `--symfs` puts a recorded path.
    pub fn in_symfs(&self, path: &Path) -> Option<PathBuf> {
        Some(beneath(self.symfs.as_ref()?, path))
    }

    /// What the archive or the cache holds under `key`.
    pub fn copy(&mut self, key: &Key) -> Option<File> {
        self.archived(key).or_else(|| self.cached(key))
    }

    fn cached(&self, key: &Key) -> Option<File> {
        self.cache.as_ref()?.open(key)
    }

    /// From now on, notes each file that names come from.
    pub fn note_used_files(&mut self) {
        self.used = Some(UsedFiles::default());
    }

    /// The files that were noted since the last call.
    pub fn take_used_files(&mut self) -> Vec<(Key, io::Result<File>)> {
        (self.used.as_mut()).map_or_else(Vec::new, |used| std::mem::take(&mut used.fresh))
    }

    /// Notes that names come from `file`.
    pub fn using(&mut self, key: &Key, file: File) -> File {
        self.note(key, || file.try_clone());
        file
    }

    /// The same for names that no file holds in this form.
    pub fn using_text(&mut self, key: &Key, text: impl FnOnce() -> String) {
        self.note(key, || {
            let mut file = tempfile::tempfile()?;
            file.write_all(text().as_bytes()).map(|()| file)
        });
    }

    fn note(&mut self, key: &Key, file: impl FnOnce() -> io::Result<File>) {
        if let Some(used) = &mut self.used
            && used.keys.insert(key.clone())
        {
            used.fresh.push((key.clone(), file()));
        }
    }
}

#[cfg(feature = "cli")]
impl FileSearch {
    fn archived(&mut self, key: &Key) -> Option<File> {
        let unpacked = self.archive.as_ref()?.open(key);
        unpacked.unwrap_or_else(|error| {
            self.diagnostics
                .add(about_symbols(error.to_string()).about("the archive"));
            None
        })
    }

    /// Asks debuginfod, and keeps the answer under `key`.
    pub(super) fn download(&mut self, id: &BuildId, artifact: &str, key: &Key) -> Option<File> {
        let file = self.debuginfod.fetch(id, artifact, &mut self.diagnostics)?;
        if let (Some(cache), Ok(limit)) = (&self.cache, Cache::limit())
            && file.metadata().is_ok_and(|file| file.len() <= limit)
        {
            let saved = cache.save(key, Readers::User, |copy| {
                io::copy(&mut &file, copy).map(drop)
            });
            if let Err(error) = saved.and_then(|()| cache.trim(limit)) {
                self.diagnostics.add(cache.failed(&error));
            }
        }
        Some(file)
    }
}

/// The library alone reads no archive, and speaks no HTTP.
#[cfg(not(feature = "cli"))]
impl FileSearch {
    fn archived(&mut self, _: &Key) -> Option<File> {
        None
    }

    pub(super) fn download(&mut self, _: &BuildId, _: &str, _: &Key) -> Option<File> {
        None
    }
}

/// An absolute path as seen from outside `root`.
pub fn beneath(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
