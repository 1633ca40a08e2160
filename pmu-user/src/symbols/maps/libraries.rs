//! Everything that was mapped, and the right file for each.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::library::{Library, LibraryId, LibraryKind};
use crate::machine::build_id::{self, open_regular};
use crate::machine::procfs;
use crate::record::{BuildId, Header, Mmap, Tid};
use crate::symbols::diagnostics::{Diagnostics, no_symbols};
use crate::symbols::files::{self, FileId, Recording, SearchPaths};
use crate::symbols::image::{Image, ImageParts};

/// Files of containers that are held open until a sample needs them. Events need the rest.
const MOST_HELD: usize = 256;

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
    /// By [`LibraryId`].
    states: Vec<State>,
    ids: FxHashMap<(LibraryKind, PathBuf, Option<BuildId>, Option<FileId>), LibraryId>,
    listed_ids: HashMap<PathBuf, BuildId>,
    held: usize,
    parts: ImageParts,
    pub recording: Recording,
    pub paths: SearchPaths,
    pub diagnostics: Diagnostics,
}

impl Libraries {
    pub fn new(header: &Header, live: bool, parts: ImageParts) -> Self {
        let mut libraries = Self {
            all: Vec::new(),
            ids: FxHashMap::default(),
            states: Vec::new(),
            listed_ids: header.build_ids.clone(),
            held: 0,
            parts,
            recording: Recording::new(header, live),
            paths: SearchPaths::from_environment(),
            diagnostics: Diagnostics::default(),
        };
        let kernel = Path::new("[kernel.kallsyms]");
        libraries.intern(
            LibraryKind::Kernel,
            kernel,
            libraries.listed_id(kernel),
            None,
        );
        libraries
    }

    pub fn get(&self, id: LibraryId) -> &Library {
        &self.all[id.index()]
    }

    fn get_mut(&mut self, id: LibraryId) -> &mut Library {
        &mut self.all[id.index()]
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
        kind: LibraryKind,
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
                });
                self.states.push(State::Unread);
                LibraryId(self.all.len() as u32 - 1)
            })
    }

    /// The library of a process's mapping. In a live run its file is secured now.
    pub fn add(&mut self, mmap: &Mmap) -> LibraryId {
        let (kind, path) = (LibraryKind::of(mmap), files::without_deleted(&mmap.path));
        match kind {
            LibraryKind::Jit => return self.intern(kind, Path::new("[jit]"), None, None),
            LibraryKind::Memory if path == Path::new("//anon") => {
                return self.intern(kind, Path::new("[anon]"), None, None);
            }
            LibraryKind::Memory => return self.intern(kind, path, None, None),
            _ => {}
        }
        let (build_id, secure) = (
            self.recorded_id(mmap),
            self.recording.live && kind == LibraryKind::Binary,
        );
        // Without an id, two containers' files at one path can only be told apart as files.
        let file = (secure && build_id.is_none())
            .then(|| {
                FileId::at(&procfs::as_seen_by(Tid(mmap.task.pid.0), path))
                    .or_else(|| FileId::at(path))
            })
            .flatten();
        let mut id = self.intern(kind, path, build_id.clone(), file);
        let mapped = self.recording.wall_time(mmap.time);
        let library = self.get_mut(id);
        library.first_mapped = library.first_mapped.or(mapped);
        if secure
            && matches!(self.states[id.index()], State::Unread | State::Missing)
            && let Some(held) = files::out_of_reach(mmap)
        {
            // A library that was missing has frames without names, which must not be used again.
            if let State::Missing = self.states[id.index()] {
                self.ids.retain(|_, other| *other != id);
                id = self.intern(kind, path, build_id, file);
            }
            self.states[id.index()] = State::Held(held);
            self.held += 1;
            if self.held > MOST_HELD {
                self.image(id);
            }
        }
        id
    }

    /// The library's contents, read on first use. If there are none, a diagnostic says why.
    pub fn image(&mut self, id: LibraryId) -> Option<&Image> {
        if matches!(self.states[id.index()], State::Unread | State::Held(_)) {
            self.load(id);
        }
        match &self.states[id.index()] {
            State::Loaded(image) => Some(image),
            _ => None,
        }
    }

    fn load(&mut self, id: LibraryId) {
        let state = std::mem::replace(&mut self.states[id.index()], State::Unusable);
        let library = &self.all[id.index()];
        let file = match (state, library.kind) {
            (State::Held(file), _) => {
                self.held -= 1;
                Ok(file)
            }
            (_, LibraryKind::Binary | LibraryKind::Vdso) => self.open(library),
            _ => return,
        };
        let failed = if file.is_ok() {
            State::Unusable
        } else {
            State::Missing
        };
        let image = file.and_then(|file| {
            Image::load(&file, self.parts, |id, link| {
                self.paths.debug_file(&library.path, id, link)
            })
            .map_err(|error| format!("it is not a usable ELF file ({error})"))
        });
        match image {
            Ok(image) => self.states[id.index()] = State::Loaded(Box::new(image)),
            Err(reason) => {
                self.diagnostics.add(no_symbols(&library.name, reason));
                self.states[id.index()] = failed;
            }
        }
    }

    /// The file that was mapped, or why none can be trusted to be it.
    fn open(&self, library: &Library) -> Result<File, String> {
        let file = match library.kind {
            LibraryKind::Vdso => {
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
        self.paths.copy_of(id).ok_or(reason)
    }

    /// A reason to think that `file` is not the one that was mapped.
    fn doubt(&self, library: &Library, file: &File) -> Option<&'static str> {
        if !self.recording.this_host {
            return Some("was made on another machine");
        }
        if library.kind == LibraryKind::Vdso {
            return (!self.recording.this_kernel).then_some("was made under another kernel");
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
        for (id, state) in (0..).map(LibraryId).zip(&mut self.states) {
            if !mapped.contains(&id)
                && !matches!(state, State::Missing)
                && let State::Held(_) = std::mem::replace(state, State::Unread)
            {
                self.held -= 1;
            }
        }
    }
}
