//! Everything that was mapped, and the right file for each.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustc_hash::{FxHashMap, FxHashSet};

use super::elf::{Image, Parts};
use super::files::{self, FileId, Folders};
use super::origin::{Origin, Warnings};
use crate::machine::build_id::{self, open_regular};
use crate::machine::procfs;
use crate::record::{BuildId, Mmap, Pid, Tid};

/// Files of containers that are held open until a sample needs them. Events need the rest.
const MOST_HELD: usize = 256;

/// A [`Library`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LibraryId(u32);

impl LibraryId {
    /// The kernel without its modules.
    pub(super) const KERNEL: Self = Self(0);
}

/// A binary, the kernel, a module, or a kind of memory.
pub struct Library {
    /// A path, or a name such as `[kernel.kallsyms]`, `[ext4]`, `[vdso]`, `[jit]` or `[heap]`.
    pub name: String,
    pub build_id: Option<BuildId>,
    pub(super) kind: Kind,
    path: PathBuf,
    first_mapped: Option<SystemTime>,
    state: State,
}

impl Library {
    /// The name without its folders.
    pub fn file_name(&self) -> &str {
        file_name(&self.name)
    }
}

/// A library's name without its folders.
pub fn file_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// Where the names for a mapping come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Kernel,
    Binary,
    Vdso,
    Jit,
    /// Nowhere.
    Memory,
}

impl Kind {
    pub fn of(mmap: &Mmap) -> Self {
        let path = mmap.path.to_string_lossy();
        let anonymous = [
            "//anon",
            "[anon",
            "[heap",
            "[stack",
            "/dev/zero",
            "/anon_hugepage",
            "/SYSV",
            "/memfd:",
        ];
        if mmap.task.pid == Pid::KERNEL {
            Self::Kernel
        } else if !mmap.executable {
            Self::Memory
        } else if path == "[vdso]" {
            // A 32-bit process has another vdso than ours.
            if mmap.start.0 > u32::MAX.into() {
                Self::Vdso
            } else {
                Self::Memory
            }
        } else if mmap.build_id.is_none() && anonymous.iter().any(|name| path.starts_with(name)) {
            Self::Jit
        } else if path.starts_with('/') {
            Self::Binary
        } else {
            Self::Memory
        }
    }
}

enum State {
    Unread,
    /// Open, since its path does not lead us to it.
    Held(File),
    Loaded(Box<Image>),
    Missing,
    Unusable,
}

/// The libraries of one stream of records.
pub struct Libraries {
    all: Vec<Library>,
    ids: FxHashMap<(Kind, PathBuf, Option<BuildId>, Option<FileId>), LibraryId>,
    listed_ids: HashMap<PathBuf, BuildId>,
    held: usize,
    parts: Parts,
    pub origin: Origin,
    pub folders: Folders,
    pub warnings: Warnings,
}

impl Libraries {
    pub fn new(origin: Origin, listed_ids: HashMap<PathBuf, BuildId>, parts: Parts) -> Self {
        let mut libraries = Self {
            all: Vec::new(),
            ids: FxHashMap::default(),
            listed_ids,
            held: 0,
            parts,
            origin,
            folders: Folders::from_environment(),
            warnings: Warnings::default(),
        };
        let kernel = Path::new("[kernel.kallsyms]");
        libraries.intern(Kind::Kernel, kernel, libraries.listed_id(kernel), None);
        libraries
    }

    pub fn get(&self, id: LibraryId) -> &Library {
        &self.all[id.0 as usize]
    }

    fn get_mut(&mut self, id: LibraryId) -> &mut Library {
        &mut self.all[id.0 as usize]
    }

    fn listed_id(&self, path: &Path) -> Option<BuildId> {
        self.listed_ids.get(path).cloned()
    }

    /// The build id that the recording gives for a mapping.
    pub fn recorded_id(&self, mmap: &Mmap) -> Option<BuildId> {
        mmap.build_id.clone().or_else(|| self.listed_id(&mmap.path))
    }

    pub fn set_kernel_id(&mut self, id: BuildId) {
        self.get_mut(LibraryId::KERNEL).build_id = Some(id);
    }

    pub fn intern(
        &mut self,
        kind: Kind,
        path: &Path,
        build_id: Option<BuildId>,
        file: Option<FileId>,
    ) -> LibraryId {
        let key = (kind, path.to_owned(), build_id, file);
        *self
            .ids
            .entry(key)
            .or_insert_with_key(|(_, path, build_id, _)| {
                self.all.push(Library {
                    name: path.to_string_lossy().into_owned(),
                    build_id: build_id.clone(),
                    kind,
                    path: path.clone(),
                    first_mapped: None,
                    state: State::Unread,
                });
                LibraryId(self.all.len() as u32 - 1)
            })
    }

    /// The library of a process's mapping. In a live run its file is secured now.
    pub fn add(&mut self, mmap: &Mmap) -> LibraryId {
        let (kind, path) = (Kind::of(mmap), files::without_deleted(&mmap.path));
        match kind {
            Kind::Jit => return self.intern(kind, Path::new("[jit]"), None, None),
            Kind::Memory if path == Path::new("//anon") => {
                return self.intern(kind, Path::new("[anon]"), None, None);
            }
            Kind::Memory => return self.intern(kind, path, None, None),
            _ => {}
        }
        let (build_id, secure) = (
            self.recorded_id(mmap),
            self.origin.live && kind == Kind::Binary,
        );
        // Without an id, two containers' files at one path can only be told apart as files.
        let file = (secure && build_id.is_none())
            .then(|| {
                FileId::at(&procfs::as_seen_by(Tid(mmap.task.pid.0), path))
                    .or_else(|| FileId::at(path))
            })
            .flatten();
        let mut id = self.intern(kind, path, build_id.clone(), file);
        let mapped = self.origin.wall_time(mmap.time);
        let library = self.get_mut(id);
        library.first_mapped = library.first_mapped.or(mapped);
        if secure
            && matches!(library.state, State::Unread | State::Missing)
            && let Some(held) = files::out_of_reach(mmap)
        {
            // A library that was missing has frames without names, which must not be used again.
            if let State::Missing = self.get(id).state {
                self.ids.retain(|_, other| *other != id);
                id = self.intern(kind, path, build_id, file);
            }
            self.get_mut(id).state = State::Held(held);
            self.held += 1;
            if self.held > MOST_HELD {
                self.image(id);
            }
        }
        id
    }

    /// The library's contents, read on first use. If there are none, a warning says why.
    pub fn image(&mut self, id: LibraryId) -> Option<&Image> {
        if matches!(self.get(id).state, State::Unread | State::Held(_)) {
            self.load(id);
        }
        match &self.get(id).state {
            State::Loaded(image) => Some(image),
            _ => None,
        }
    }

    fn load(&mut self, id: LibraryId) {
        let state = std::mem::replace(&mut self.get_mut(id).state, State::Unusable);
        let library = &self.all[id.0 as usize];
        let file = match (state, library.kind) {
            (State::Held(file), _) => {
                self.held -= 1;
                Ok(file)
            }
            (_, Kind::Binary | Kind::Vdso) => self.open(library),
            _ => return,
        };
        let failed = if file.is_ok() {
            State::Unusable
        } else {
            State::Missing
        };
        let image = file.and_then(|file| {
            Image::load(&file, self.parts, |id, link| {
                self.folders.debug_file(&library.path, id, link)
            })
            .map_err(|error| format!("it is not a usable ELF file ({error})"))
        });
        match image {
            Ok(image) => self.get_mut(id).state = State::Loaded(Box::new(image)),
            Err(reason) => {
                self.warnings
                    .add(format!("no symbols for {}: {reason}", library.name));
                self.get_mut(id).state = failed;
            }
        }
    }

    /// The file that was mapped, or why none can be trusted to be it.
    fn open(&self, library: &Library) -> Result<File, String> {
        let file = match library.kind {
            Kind::Vdso => {
                files::own_vdso().ok_or_else(|| "this process has none to read".to_owned())
            }
            _ => open_regular(&library.path).map_err(|error| error.to_string()),
        };
        let Some(id) = &library.build_id else {
            return file.and_then(|file| match self.doubt(library, &file) {
                Some(doubt) => Err(format!("the recording has no build id for it, and {doubt}")),
                None => Ok(file),
            });
        };
        let reason = match file {
            Ok(file) if id.matches(build_id::of_file(&file)) => return Ok(file),
            Ok(_) => format!(
                "it is not the file that ran, whose build id is {}",
                id.hex()
            ),
            Err(reason) => reason,
        };
        self.folders.copy_of(id).ok_or(reason)
    }

    /// A reason to think that `file` is not the one that was mapped.
    fn doubt(&self, library: &Library, file: &File) -> Option<&'static str> {
        if !self.origin.this_host {
            return Some("was made on another machine");
        }
        if library.kind == Kind::Vdso {
            return (!self.origin.this_kernel).then_some("was made under another kernel");
        }
        let since_mapped = file
            .metadata()
            .ok()?
            .modified()
            .ok()?
            .duration_since(library.first_mapped?);
        (since_mapped.ok()? > Duration::from_millis(100)).then_some("the file has changed since")
    }

    /// Frees the tables and files of the libraries that no process maps any more.
    pub fn release_all_but(&mut self, mapped: &FxHashSet<LibraryId>) {
        for (id, library) in (0..).map(LibraryId).zip(&mut self.all) {
            if !mapped.contains(&id)
                && !matches!(library.state, State::Missing)
                && let State::Held(_) = std::mem::replace(&mut library.state, State::Unread)
            {
                self.held -= 1;
            }
        }
    }
}
