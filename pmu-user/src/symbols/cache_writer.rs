//! Saves what a later `report` could not find: the binaries and perf maps of containers, and
//! under sudo the kernel's symbols, which the user cannot read.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::thread::{Gid, Uid, set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use super::diagnostics::{Diagnostics, about_symbols};
use super::files::{self, Recording, SearchPaths};
use super::jit::MapFile;
use super::maps::LibraryKind;
use crate::diagnostic::Diagnostic;
use crate::machine::build_id;
use crate::record::{BuildId, Header, Mmap, Pid, Record};
use crate::sys::Invoker;

/// Files that wait, open, to be copied. With more, the recorder waits too.
const MOST_WAITING: usize = 256;

type Job = (File, PathBuf);

/// Watches a live recording's mappings. A thread of its own does the copying.
pub struct CacheWriter {
    paths: SearchPaths,
    invoker: Option<Invoker>,
    run: Option<u64>,
    seen: FxHashSet<(PathBuf, BuildId)>,
    /// `None` for a process whose map is in the usual place.
    perf_maps: FxHashMap<Pid, Option<MapFile>>,
    copier: Option<(mpsc::SyncSender<Job>, JoinHandle<Diagnostics>)>,
}

impl CacheWriter {
    pub fn new(header: &Header) -> Self {
        Self {
            paths: SearchPaths::from_environment(),
            invoker: Invoker::through_sudo(),
            run: Recording::new(header, true).run(),
            seen: FxHashSet::default(),
            perf_maps: FxHashMap::default(),
            copier: None,
        }
    }

    /// Looks at the next record. Only the first mapping of each binary costs any system call.
    #[inline]
    pub fn observe(&mut self, record: &Record) {
        match record {
            Record::Mmap(mmap) => match LibraryKind::of(mmap) {
                LibraryKind::Binary => _ = self.keep_binary(mmap),
                LibraryKind::Kernel if self.invoker.is_some() => _ = self.keep_kallsyms(mmap),
                LibraryKind::Jit => {
                    let pid = mmap.task.pid;
                    self.perf_maps
                        .entry(pid)
                        .or_insert_with(|| MapFile::contained(pid));
                }
                _ => {}
            },
            Record::Exit(exit) if exit.task.pid.0 == exit.task.tid.0 => {
                _ = self.keep_perf_map(exit.task.pid)
            }
            _ => {}
        }
    }

    /// Waits for the copies, and says which could not be made.
    pub fn finish(mut self) -> Vec<Diagnostic> {
        for pid in self.perf_maps.keys().copied().collect::<Vec<_>>() {
            self.keep_perf_map(pid);
        }
        let Some((jobs, copier)) = self.copier else {
            return Vec::new();
        };
        drop(jobs);
        copier.join().unwrap_or_default().take()
    }

    fn keep_binary(&mut self, mmap: &Mmap) -> Option<()> {
        let key = (mmap.path.clone(), mmap.build_id.clone()?);
        if self.seen.contains(&key) {
            return None;
        }
        let copy = self.paths.kept_binary(&key.1)?;
        if !key.1.matches(build_id::of_path(&mmap.path)) && !copy.exists() {
            // If this process is already gone, the next one that maps the file may not be.
            self.copy(files::out_of_reach(mmap)?, copy);
        }
        self.seen.insert(key);
        Some(())
    }

    fn keep_kallsyms(&mut self, mmap: &Mmap) -> Option<()> {
        let id = mmap
            .build_id
            .as_ref()
            .filter(|_| mmap.path.to_string_lossy().starts_with("[kernel.kallsyms]"))?;
        let copy = self.paths.kept_kallsyms(id).filter(|copy| !copy.exists())?;
        self.copy(File::open("/proc/kallsyms").ok()?, copy);
        Some(())
    }

    fn keep_perf_map(&mut self, pid: Pid) -> Option<()> {
        let file = self.perf_maps.remove(&pid)??.open()?;
        self.copy(file, self.paths.kept_perf_map(self.run?, pid)?);
        Some(())
    }

    fn copy(&mut self, file: File, to: PathBuf) {
        let (jobs, _) = self.copier.get_or_insert_with(|| {
            let (jobs, queue) = mpsc::sync_channel(MOST_WAITING);
            let invoker = self.invoker.clone();
            (jobs, thread::spawn(|| copy_all(queue, invoker)))
        });
        // If the thread has given up, `finish` says why.
        let _ = jobs.send((file, to));
    }
}

fn copy_all(queue: mpsc::Receiver<Job>, invoker: Option<Invoker>) -> Diagnostics {
    let mut diagnostics = Diagnostics::default();
    if let Some(Err(error)) = invoker.as_ref().map(act_as) {
        diagnostics.add(about_symbols(format!(
            "cannot keep symbols as the user who ran sudo: {error}"
        )));
        return diagnostics;
    }
    for (file, to) in queue {
        let folder = to.parent().unwrap_or(&to);
        if let Err(error) = save(file, folder, &to) {
            diagnostics.add(about_symbols(format!(
                "cannot keep symbols in {}: {error}",
                folder.display()
            )));
        }
    }
    diagnostics
}

/// Gives up root for this thread alone, so that nothing in the user's folders can misdirect it.
fn act_as(user: &Invoker) -> io::Result<()> {
    let (uid, gid) = (
        Uid::from_raw_unchecked(user.uid),
        Gid::from_raw_unchecked(user.gid),
    );
    set_thread_groups(&[])?;
    set_thread_res_gid(gid, gid, gid)?;
    Ok(set_thread_res_uid(uid, uid, uid)?)
}

/// The copy is private, and appears whole or not at all.
fn save(mut file: File, folder: &Path, to: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let mut copy = tempfile::NamedTempFile::new_in(folder)?;
    file.rewind()?;
    io::copy(&mut file, copy.as_file_mut())?;
    copy.persist(to)?;
    Ok(())
}
