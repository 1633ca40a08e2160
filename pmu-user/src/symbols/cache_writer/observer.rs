//! Finds what a live recording's samples are in. Other threads do the copying.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use rustc_hash::{FxHashMap, FxHashSet};

use super::copier::{self, Job};
use super::jit_poller::{self, SharedSource};
use crate::diagnostic::Diagnostic;
use crate::record::{BuildId, Header, KernelPart, Mmap, Mode, Pid, Record, Sample, Time};
use crate::symbols::files::{Cache, FileId, FileSearch, Key};
use crate::symbols::image::ImageParts;
use crate::symbols::jit::JitSource;
use crate::symbols::maps::{
    AddressSpaces, Libraries, LibraryId, LibraryKind, Process, ProcessState,
};
use crate::symbols::ranges::Ranges;

/// Files that wait, open, for their thread. With more, the recorder waits too.
const MOST_WAITING: usize = 256;
/// Files that are remembered as kept. Past that, no more without a build id are kept.
const MOST_KEPT: usize = 1 << 13;
/// Reading the kernel's symbols is slow, so a shorter run leaves them in the running kernel.
const SHORT_RUN_NS: u64 = 200_000_000;

/// It must [`observe`](Self::observe) every record, in order.
pub struct CacheWriter {
    /// `Err` if nothing is to be kept, with the reason unless the user asked for that.
    observer: Result<Observer, Option<Diagnostic>>,
}

struct Observer {
    spaces: AddressSpaces<JitState>,
    /// The kernel, until its symbols are kept.
    kernel: Option<BuildId>,
    /// From when a sample in it has them kept.
    keep_kernel_from: Time,
    /// The modules that have had no sample yet.
    modules: Ranges<Option<(String, BuildId)>>,
    binaries: Binaries,
    poller: Worker<jit_poller::Job>,
}

struct Binaries {
    /// Those that were kept, or that could not be opened since they were last mapped.
    tried: FxHashSet<LibraryId>,
    kept: FxHashSet<Key>,
    /// The state in which each file without a build id was first seen.
    versions: FxHashMap<Key, FileId>,
    copier: Worker<Job>,
}

#[derive(Default)]
struct JitState {
    source: Option<SharedSource>,
    polled: bool,
}

impl ProcessState for JitState {}

/// A thread that starts with its first job.
struct Worker<T> {
    run: fn(Receiver<T>, Cache, u64) -> Vec<Diagnostic>,
    cache: Cache,
    limit: u64,
    running: Option<(SyncSender<T>, JoinHandle<Vec<Diagnostic>>)>,
}

impl CacheWriter {
    /// Unless it is `wanted`, it does nothing.
    pub fn new(header: &Header, wanted: bool) -> Self {
        let observer = match (Cache::from_environment().filter(|_| wanted), Cache::limit()) {
            (None, _) | (_, Ok(0)) => Err(None),
            (Some(cache), Err(error)) => Err(Some(cache.failed(&error))),
            (Some(cache), Ok(limit)) => Ok(Observer {
                spaces: AddressSpaces::new(header, true, ImageParts::NONE),
                kernel: None,
                keep_kernel_from: Time(Time::now().0 + SHORT_RUN_NS),
                modules: Ranges::default(),
                binaries: Binaries {
                    tried: FxHashSet::default(),
                    kept: FxHashSet::default(),
                    versions: FxHashMap::default(),
                    copier: Worker::new(copier::run, cache.clone(), limit),
                },
                poller: Worker::new(jit_poller::run, cache, limit),
            }),
        };
        Self { observer }
    }

    #[inline]
    pub fn observe(&mut self, record: &Record) {
        let Ok(observer) = &mut self.observer else {
            return;
        };
        if observer.spaces.observe(record) {
            observer
                .binaries
                .forget_libraries(&observer.spaces.libraries);
        }
        match record {
            Record::Sample(sample) => observer.sample(sample),
            Record::Mmap(mmap) if mmap.task.pid == Pid::KERNEL => _ = observer.map_kernel(mmap),
            Record::Mmap(mmap) => _ = observer.map(mmap),
            _ => {}
        }
    }

    /// Brings the copies up to date for a file that is finished while the run goes on.
    pub fn checkpoint(&mut self) {
        if let Ok(observer) = &mut self.observer {
            observer.binaries.copier.send(Job::Checkpoint);
            let (waiting, kept) = mpsc::channel();
            observer.poller.send(jit_poller::Job::Checkpoint(waiting));
            let _ = kept.recv();
        }
    }

    /// Waits for the copies, and says which could not be made.
    pub fn finish(self) -> Vec<Diagnostic> {
        match self.observer {
            Ok(observer) => [observer.binaries.copier.finish(), observer.poller.finish()].concat(),
            Err(reason) => Vec::from_iter(reason),
        }
    }
}

impl Observer {
    fn map_kernel(&mut self, mmap: &Mmap) -> Option<()> {
        let (id, copier) = (mmap.build_id.clone()?, &mut self.binaries.copier);
        match mmap.kernel_part()? {
            // That user cannot read them later.
            KernelPart::Text(_) if copier.cache.is_through_sudo() => copier.send(Job::Kernel(id)),
            KernelPart::Text(_) => self.kernel = Some(id),
            KernelPart::Module(name) => _ = self.modules.insert(mmap.addresses(), Some((name, id))),
            KernelPart::Bpf(_) => {}
        }
        Some(())
    }

    fn map(&mut self, mmap: &Mmap) -> Option<()> {
        let AddressSpaces {
            processes,
            libraries,
            ..
        } = &mut self.spaces;
        let process = processes.get_mut(mmap.task.pid)?;
        let library = process.mappings.get(mmap.start.0)?.library;
        match libraries.get(library).kind {
            LibraryKind::Binary => self.binaries.map(library, libraries),
            LibraryKind::Jit => _ = jit_source(process, &libraries.files),
            LibraryKind::JitDump => {
                let source = jit_source(process, &libraries.files).lock();
                (source.unwrap_or_else(PoisonError::into_inner)).open_dump(mmap, &libraries.files);
            }
            _ => {}
        }
        Some(())
    }

    #[inline]
    fn sample(&mut self, sample: &Sample) {
        let ip_in = |mode| sample.ip.as_ref().filter(|_| sample.mode == mode);
        let in_kernel = || sample.branch_ends().filter(|end| end.is_kernel());
        if (sample.mode == Mode::Kernel || in_kernel().next().is_some())
            && let Some(id) = self
                .kernel
                .take_if(|_| sample.time >= Some(self.keep_kernel_from))
        {
            self.binaries.copier.send(Job::Kernel(id));
        }
        for address in (sample.kernel_stack.iter().chain(ip_in(Mode::Kernel))).chain(in_kernel()) {
            if let Some((name, id)) = self.modules.get_mut(address.0).and_then(Option::take) {
                self.binaries.copier.send(Job::Module { name, id });
            }
        }
        let AddressSpaces {
            processes,
            libraries,
            ..
        } = &mut self.spaces;
        let Some(process) = sample.task.and_then(|task| processes.get_mut(task.pid)) else {
            return;
        };
        let mut in_jit = false;
        let mut keep = |library| match libraries.get(library).kind {
            LibraryKind::Binary | LibraryKind::Vdso => self.binaries.keep(library, libraries),
            kind => in_jit |= kind == LibraryKind::Jit,
        };
        // A copy of the stack is unwound later, and may lead anywhere.
        if sample.user_stack.is_empty() && !sample.user_state.stack.is_empty() {
            (process.mappings.values()).for_each(|mapping| keep(mapping.library));
        }
        let mut last = 0..0;
        for address in
            (sample.user_stack.iter().chain(ip_in(Mode::User))).chain(sample.branch_ends())
        {
            if !last.contains(&address.0)
                && let Some((range, mapping)) = process.mappings.around(address.0)
            {
                last = range;
                keep(mapping.library);
            }
        }
        if in_jit && !std::mem::replace(&mut process.state.polled, true) {
            let source = Arc::clone(jit_source(process, &libraries.files));
            self.poller.send(jit_poller::Job::Poll(source));
        }
    }
}

fn jit_source<'a>(process: &'a mut Process<JitState>, files: &FileSearch) -> &'a SharedSource {
    let new = || {
        Arc::new(Mutex::new(JitSource::new(
            process.pid,
            process.started,
            files,
        )))
    };
    process.state.source.get_or_insert_with(new)
}

impl Binaries {
    /// Follows a sweep of the libraries. A file with a build id can safely be kept twice.
    fn forget_libraries(&mut self, libraries: &Libraries) {
        self.tried.retain(|&library| libraries.contains(library));
        if self.kept.len() > self.versions.len() + MOST_KEPT {
            self.kept.retain(|key| self.versions.contains_key(key));
        }
    }

    fn map(&mut self, library: LibraryId, libraries: &mut Libraries) {
        // If its last process was gone too soon, this one may not be.
        self.tried.remove(&library);
        if let Some(version) = libraries.get(library).version {
            let key = libraries.key(library);
            if self.versions.len() >= MOST_KEPT && !self.versions.contains_key(&key) {
                self.tried.insert(library);
                self.copier.send(Job::TooMany(MOST_KEPT));
                return libraries.release(library);
            }
            // It was overwritten in place, and the recording cannot tell the two apart.
            if *self.versions.entry(key.clone()).or_insert(version) != version {
                self.kept.insert(key.clone());
                self.copier.send(Job::Withdraw(key));
            }
        }
        if libraries.holds_too_many() {
            self.keep(library, libraries);
        }
    }

    #[inline]
    fn keep(&mut self, library: LibraryId, libraries: &mut Libraries) {
        if !self.tried.insert(library) {
            return;
        }
        let key = libraries.key(library);
        if self.kept.contains(&key) {
            return libraries.release(library);
        }
        if let Ok(file) = libraries.open(library)
            && let Ok(metadata) = file.metadata()
        {
            let mapped = libraries.get(library).mapped_file();
            self.kept.insert(key.clone());
            self.copier.send(Job::Binary {
                key,
                file,
                checked: FileId::new(&metadata),
                path: mapped.path.to_owned(),
                has_build_id: mapped.build_id.is_some(),
            });
        }
    }
}

impl<T: Send + 'static> Worker<T> {
    fn new(run: fn(Receiver<T>, Cache, u64) -> Vec<Diagnostic>, cache: Cache, limit: u64) -> Self {
        Self {
            run,
            cache,
            limit,
            running: None,
        }
    }

    fn send(&mut self, job: T) {
        let (jobs, _) = self.running.get_or_insert_with(|| {
            let (jobs, queue) = mpsc::sync_channel(MOST_WAITING);
            let (run, cache, limit) = (self.run, self.cache.clone(), self.limit);
            (jobs, thread::spawn(move || run(queue, cache, limit)))
        });
        // The thread takes jobs for as long as any can come.
        let _ = jobs.send(job);
    }

    fn finish(self) -> Vec<Diagnostic> {
        let thread = self.running.map(|(_, thread)| thread);
        thread
            .and_then(|thread| thread.join().ok())
            .unwrap_or_default()
    }
}
