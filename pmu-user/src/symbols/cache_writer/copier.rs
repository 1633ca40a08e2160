//! The thread that copies binaries and the kernel's symbols into the cache.

use std::fs::{self, File};
use std::io::{self, Seek, Write as _};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;

use crate::diagnostic::Diagnostic;
use crate::machine::build_id;
use crate::record::BuildId;
use crate::symbols::diagnostics::{Diagnostics, about_symbols};
use crate::symbols::files::{Cache, FileId, Key, Readers, Variant, debug_file_beside, real_path};
use crate::symbols::kallsyms::module_symbols;

pub enum Job {
    Binary {
        key: Key,
        file: File,
        /// The state in which it was found to be the file that ran.
        checked: FileId,
        path: PathBuf,
        has_build_id: bool,
    },
    /// Two files have turned out to share this key.
    Withdraw(Key),
    /// A file without a build id is not kept, as this many were.
    TooMany(usize),
    /// A recording is finished. Its copies may make way for those of the next.
    Checkpoint,
    Kernel(BuildId),
    Module {
        name: String,
        id: BuildId,
    },
}

struct Copier {
    cache: Cache,
    limit: u64,
    /// Bytes that have been added for this recording.
    added: u64,
    added_since_trim: u64,
    kallsyms: String,
    diagnostics: Diagnostics,
}

/// Does the jobs until there are no more, and says which failed.
pub fn run(jobs: Receiver<Job>, cache: Cache, limit: u64) -> Vec<Diagnostic> {
    let mut copier = Copier {
        cache,
        limit,
        added: 0,
        added_since_trim: 0,
        kallsyms: String::new(),
        diagnostics: Diagnostics::default(),
    };
    for job in jobs {
        if let Err(error) = copier.work(job) {
            copier.diagnostics.add(copier.cache.failed(&error));
        }
    }
    if copier.added_since_trim > 0
        && let Err(error) = copier.cache.trim(limit)
    {
        copier.diagnostics.add(copier.cache.failed(&error));
    }
    copier.diagnostics.take()
}

impl Copier {
    fn work(&mut self, job: Job) -> io::Result<()> {
        match job {
            Job::Binary {
                key,
                file,
                checked,
                path,
                has_build_id,
            } => {
                self.keep(&key, &file, checked, &path, has_build_id)?;
                if let Some(debug) = debug_file_beside(&file, &path) {
                    let checked = FileId::new(&debug.metadata()?);
                    self.keep(
                        &key.debug(),
                        &debug,
                        checked,
                        &real_path(&debug),
                        has_build_id,
                    )?;
                }
            }
            Job::Withdraw(key) => [key.debug(), key]
                .iter()
                .for_each(|key| self.cache.remove(key)),
            Job::TooMany(count) => self.diagnostics.add(
                about_symbols(format!(
                    "after {count} files without a build id, no more were kept with the recording"
                ))
                .fix("link with --build-id"),
            ),
            Job::Checkpoint => self.added = 0,
            Job::Kernel(id) => self.keep_symbols(&id, |all| Some(all.to_owned()))?,
            Job::Module { name, id } => self.keep_symbols(&id, |all| {
                module_symbols(all, &name).filter(|_| id.matches(build_id::of_module(&name)))
            })?,
        }
        if self.added_since_trim > self.limit / 8 {
            self.added_since_trim = 0;
            self.cache.trim(self.limit)?;
        }
        Ok(())
    }

    fn keep(
        &mut self,
        key: &Key,
        mut file: &File,
        checked: FileId,
        path: &Path,
        has_build_id: bool,
    ) -> io::Result<()> {
        let (metadata, readers) = (file.metadata()?, self.cache.readers_of(file, path));
        // Without a build id the key belongs to one run, so the runs share a copy under another.
        let shared = (!has_build_id && metadata.nlink() > 0).then(|| Key::content(&metadata));
        let copy = shared.as_ref().unwrap_or(key);
        if FileId::new(&metadata) != checked {
            return Ok(());
        }
        let is_good = |kept: File| {
            let (kept, new) = (Variant::of(&kept), Variant::of(file));
            kept == new || !new.is_as_full_as(kept)
        };
        if !(self.cache.open(copy).is_some_and(is_good) && self.cache.renew(copy, readers)) {
            if !self.has_room(metadata.len(), &path.to_string_lossy()) {
                return Ok(());
            }
            self.cache.save(copy, readers, |copy| {
                file.rewind()?;
                io::copy(&mut file, copy)?;
                match FileId::new(&file.metadata()?) == checked {
                    true => Ok(()),
                    false => Err(io::Error::other(format!(
                        "{} changed meanwhile",
                        path.display()
                    ))),
                }
            })?;
        }
        shared.map_or(Ok(()), |shared| self.cache.link(&shared, key, readers))
    }

    /// Keeps what `select` takes from kallsyms.
    fn keep_symbols(
        &mut self,
        id: &BuildId,
        select: impl Fn(&str) -> Option<String>,
    ) -> io::Result<()> {
        let key = Key::kallsyms(id);
        if self.cache.renew(&key, Readers::User) {
            return Ok(());
        }
        // Reading it takes a tenth of a second, so it is read again only for a newer module.
        let mut text = select(&self.kallsyms).filter(|text| !text.is_empty());
        if text.is_none() {
            self.kallsyms = fs::read_to_string("/proc/kallsyms")?;
            text = select(&self.kallsyms);
        }
        match text.filter(|text| self.has_room(text.len() as u64, "/proc/kallsyms")) {
            Some(text) => {
                (self.cache).save(&key, Readers::User, |copy| copy.write_all(text.as_bytes()))
            }
            None => Ok(()),
        }
    }

    /// Takes room for a file, unless this run's own files would then be pushed out.
    fn has_room(&mut self, bytes: u64, name: &str) -> bool {
        let fits = self.added.saturating_add(bytes) <= self.limit;
        if fits {
            self.added += bytes;
            self.added_since_trim += bytes;
        } else {
            let cause = format!(
                "not kept with the recording: the cache holds {} MiB",
                self.limit >> 20
            );
            self.diagnostics
                .add(about_symbols(cause).about(name).fix("raise PMU_CACHE_MB"));
        }
        fits
    }
}
