//! Samples to small ids, which tell apart only what the keys ask for.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use super::{Code, Key, Keys, Origin};
use crate::machine::Cpu;
use crate::record::{Header, Pid, Sample, Task, Tid};
use crate::symbols::{Frame, Name, Options, Resolver, Site};

/// A [`Code`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeId(u32);

/// An [`Origin`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OriginId(u32);

/// An [`Origin`] without its texts, and so quick to hash.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Who {
    pid: Option<Pid>,
    process: Option<Name>,
    tid: Option<Tid>,
    comm: Option<Name>,
    cpu: Option<Cpu>,
}

/// Names the samples of one stream.
pub struct Labeller {
    pub resolver: Resolver,
    pub keys: Keys,
    origins: IndexMap<Who, Origin, FxBuildHasher>,
    codes: IndexSet<Code, FxBuildHasher>,
    /// The code of each of the resolver's frames.
    by_frame: Vec<Option<CodeId>>,
    sites: Vec<Site>,
    frames: Vec<CodeId>,
}

impl Labeller {
    pub fn new(header: &Header, mut options: Options, keys: Keys) -> Self {
        options.lines = keys.has(Key::Line);
        Self {
            resolver: Resolver::new(header, options),
            keys,
            origins: IndexMap::default(),
            codes: IndexSet::default(),
            by_frame: Vec::new(),
            sites: Vec::new(),
            frames: Vec::new(),
        }
    }

    pub fn code(&self, id: CodeId) -> &Code {
        &self.codes[id.0 as usize]
    }

    pub fn origin(&self, id: OriginId) -> &Origin {
        &self.origins[id.0 as usize]
    }

    pub(super) fn origin_of(&mut self, sample: &Sample) -> OriginId {
        let Self { keys, resolver, .. } = self;
        let task = |key| sample.task.filter(|_| keys.has(key));
        let main_thread = |Task { pid, .. }| Task {
            pid,
            tid: Tid(pid.0),
        };
        let who = Who {
            pid: task(Key::Process).map(|task| task.pid),
            process: task(Key::Process).and_then(|task| resolver.comm(main_thread(task))),
            tid: task(Key::Thread).map(|task| task.tid),
            comm: (task(Key::Thread).or(task(Key::Command))).and_then(|task| resolver.comm(task)),
            cpu: sample.cpu.filter(|_| keys.has(Key::Cpu)),
        };
        let entry = self.origins.entry(who);
        let id = OriginId(entry.index() as u32);
        entry.or_insert_with(|| Origin {
            pid: who.pid,
            process: who.process.map(|name| resolver.text(name).into()),
            tid: who.tid,
            comm: who.comm.map(|name| resolver.text(name).into()),
            cpu: who.cpu,
        });
        id
    }

    /// The sample's stack, innermost first. One that names no code has a single unknown frame.
    pub(super) fn frames_of(&mut self, sample: &Sample) -> &[CodeId] {
        self.frames.clear();
        if self.keys.name_code() {
            self.resolver.charged_stack(sample, &mut self.sites);
        }
        for Site { frame, .. } in &self.sites {
            if self.by_frame.len() <= frame.index() {
                self.by_frame.resize(frame.index() + 1, None);
            }
            let id = self.by_frame[frame.index()].get_or_insert_with(|| {
                let code = code(self.resolver.frame(*frame), &self.resolver, &self.keys);
                CodeId(self.codes.insert_full(code).0 as u32)
            });
            self.frames.push(*id);
        }
        if self.frames.is_empty() {
            let (unknown, _) = self.codes.insert_full(Code::default());
            self.frames.push(CodeId(unknown as u32));
        }
        &self.frames
    }
}

fn code(frame: &Frame, resolver: &Resolver, keys: &Keys) -> Code {
    let symbol = frame.symbol.filter(|_| keys.has(Key::Symbol));
    let source = frame.source.filter(|_| keys.has(Key::Line));
    Code {
        symbol: symbol.map(|name| resolver.text(name).into()),
        dso: frame
            .library
            .map(|id| resolver.library(id).name.as_str().into()),
        file: source.map(|source| resolver.text(source.file).into()),
        line: source.map(|source| source.line),
        address: frame.address.filter(|_| keys.has(Key::Address)),
        inlined: frame.inlined && symbol.is_some(),
        kernel: frame.kernel,
    }
}
