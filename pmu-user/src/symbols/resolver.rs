//! Follows a stream of records, and puts names to its samples.

use super::bare_walk::{self, Reached};
use super::callchain::{Callchain, mode};
use super::files::Key;
use super::frames::{DataSymbol, Frame, FrameId, Frames, StackEntry};
use super::image::ImageParts;
use super::jit;
use super::lookup::{Lookup, ProcessNames, jit_names};
use super::maps::{AddressSpaces, Library, LibraryId, LibraryKind};
use super::names::Name;
use super::options::Options;
use super::skid::{SKID, Skid};
use super::unwind::CodeAddress;
use crate::diagnostic::Diagnostic;
use crate::machine::PmuKind;
use crate::record::{Address, EventInfo, Header, Mode, Pid, Record, Sample, Task, Truncation};

/// The outermost frame of each stack in a profile that is not whole.
pub const TRUNCATED: &str = "[truncated]";

/// Names threads, code and data. It must [`observe`](Self::observe) every record, in order.
///
/// An address that was seen before costs one hash lookup and no allocation.
pub struct Resolver {
    spaces: AddressSpaces<ProcessNames>,
    callchain: Callchain,
    lookup: Lookup,
    /// By event: whether the hardware names the instruction, some time before the interrupt.
    precise: Vec<bool>,
    max_stack: Option<usize>,
}

impl Resolver {
    pub fn new(header: &Header, options: Options) -> Self {
        let callchain = Callchain::new(header);
        let parts = ImageParts {
            symbols: true,
            dwarf: options.inlined || options.lines,
            unwind: callchain.unwinds(),
        };
        let mut spaces = AddressSpaces::new(header, options.live, parts);
        let mut lookup = Lookup::new(options);
        // The first look at the kernel's symbols is slow, and live samples must not wait for it.
        if options.live && (header.events.iter()).any(|event| !event.modifiers.exclude_kernel) {
            lookup.read_kernel_symbols(&mut spaces.libraries);
        }
        let idle = lookup.names.intern("swapper");
        spaces.processes.rename(Task::default(), idle);
        Self {
            spaces,
            callchain,
            lookup,
            precise: header.events.iter().map(is_precise).collect(),
            max_stack: options.max_stack,
        }
    }

    /// Learns from the next record.
    pub fn observe(&mut self, record: &Record) {
        let Self { spaces, lookup, .. } = self;
        if spaces.observe(record) {
            lookup.forget_libraries(&spaces.libraries);
        }
        match record {
            Record::Comm(comm) => {
                let name = lookup.transiently(|lookup| lookup.names.intern(&comm.name));
                spaces.processes.rename(comm.task, name);
            }
            Record::Mmap(mmap) => match (
                LibraryKind::of(mmap),
                spaces.processes.get_mut(mmap.task.pid),
            ) {
                (LibraryKind::Kernel, _) => lookup.map_kernel(mmap, &mut spaces.libraries),
                (LibraryKind::Jit, Some(process)) => {
                    _ = jit_names(process, &spaces.libraries.files)
                }
                (LibraryKind::JitDump, Some(process)) => {
                    let files = &spaces.libraries.files;
                    jit_names(process, files).source.open_dump(mmap, files);
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// Keeps a live run's names and frames bounded, by forgetting them all when too many are of no
    /// more use. If it says that it did, every [`Name`] and [`FrameId`] so far is void.
    #[must_use]
    #[inline]
    pub fn trim(&mut self) -> bool {
        let Some(old) = self.lookup.trim() else {
            return false;
        };
        let names = &mut self.lookup.names;
        self.spaces
            .processes
            .renumber(|name| names.intern(old.text(name)));
        true
    }

    /// The name that a thread has now.
    pub fn comm(&self, task: Task) -> Option<Name> {
        self.spaces.processes.name(task)
    }

    /// The sample's instruction, in the innermost function.
    pub fn leaf(&mut self, sample: &Sample) -> Option<StackEntry> {
        let ip = sample.ip?;
        let frame = self.instruction(sample, ip, mode(sample));
        Some(StackEntry { ip, frame })
    }

    /// Any address of the sample's, such as the target of a branch, in the innermost function.
    pub fn frame_at(&mut self, sample: &Sample, address: Address) -> FrameId {
        let mode = match sample.mode {
            Mode::Virtual => Mode::Virtual,
            _ if address.is_kernel() => Mode::Kernel,
            _ => Mode::User,
        };
        self.instruction(sample, address, mode)
    }

    #[inline]
    fn instruction(&mut self, sample: &Sample, address: Address, mode: Mode) -> FrameId {
        self.lookup.now = sample.time;
        let code = CodeAddress {
            address: address.0,
            returned_to: false,
        };
        let Self { spaces, lookup, .. } = self;
        let process = sample
            .task
            .and_then(|task| spaces.processes.get_mut(task.pid));
        match (mode, process) {
            (Mode::Kernel, _) => lookup.in_kernel(code, &mut spaces.libraries),
            (Mode::User, Some(process)) => lookup.in_process(process, code, &mut spaces.libraries),
            _ => lookup.unknown(),
        }
    }

    /// Fills `stack` with the sample's frames, innermost first: the kernel's, then the user's.
    /// A sample that has no stack gives its instruction.
    pub fn stack(&mut self, sample: &Sample, stack: &mut Vec<StackEntry>) {
        stack.clear();
        self.lookup.now = sample.time;
        self.callchain.read(sample, &mut self.spaces);
        if !self.callchain.has_instruction(sample)
            && let Some(site) = self.leaf(sample)
        {
            push(stack, &self.lookup.frames, site);
        }
        let Self { spaces, lookup, .. } = self;
        stack.extend(self.callchain.kernel.iter().map(|&code| StackEntry {
            ip: Address(code.address),
            frame: lookup.in_kernel(code, &mut spaces.libraries),
        }));
        let first_user = stack.len();
        let mut process = sample
            .task
            .and_then(|task| spaces.processes.get_mut(task.pid));
        for &code in &self.callchain.user {
            let ip = Address(code.address);
            let frame = match &mut process {
                Some(process) => lookup.in_process(process, code, &mut spaces.libraries),
                None => lookup.unknown(),
            };
            push(stack, &lookup.frames, StackEntry { ip, frame });
        }
        // Where even the first address is in no known mapping, the walk cannot be judged.
        let is_mapped = |entry: &StackEntry| self.frame(entry.frame).library.is_some();
        if self.callchain.is_bare_walk(sample) && stack.get(first_user).is_some_and(is_mapped) {
            let frames = stack[first_user..]
                .iter()
                .rev()
                .map(|site| self.reached(site.frame));
            let depth = self.callchain.kernel.len() + self.callchain.user.len();
            self.callchain.truncated = bare_walk::truncation(depth, frames);
        }
        if let Some(most) = self.max_stack {
            let mut holders = (0..stack.len()).filter(|&at| !self.frame(stack[at].frame).inlined);
            if let Some(last) = holders.nth(most.saturating_sub(1)) {
                stack.truncate(last + 1);
                self.callchain.truncated = None;
            }
        }
    }

    fn reached(&self, id: FrameId) -> Reached<'_> {
        let frame = self.frame(id);
        match (frame.symbol, frame.library) {
            (Some(name), _) => Reached::Function(self.text(name)),
            (None, Some(library)) if self.spaces.libraries.is_missing(library) => {
                Reached::MissingBinary
            }
            _ => Reached::Nameless,
        }
    }

    /// Why the stack that was asked for last is not whole. It is given once.
    pub fn take_truncation(&mut self) -> Option<Truncation> {
        self.callchain.truncated.take()
    }

    /// The stack for a profile, in which one that is not whole hangs under [`TRUNCATED`].
    pub fn charged_stack(&mut self, sample: &Sample, stack: &mut Vec<StackEntry>) {
        self.stack_from_instruction(sample, stack);
        if self.callchain.truncated.is_some() {
            stack.push(self.marker(TRUNCATED));
        }
    }

    /// A frame that stands for some that are not known.
    fn marker(&mut self, name: &str) -> StackEntry {
        let symbol = Some(self.lookup.names.intern(name));
        StackEntry {
            ip: Address::default(),
            frame: self.lookup.frames.intern(Frame {
                symbol,
                ..Frame::default()
            }),
        }
    }

    /// A precise event's stack is taken at the later interrupt. In this one, the sample's own
    /// instruction replaces the one that ran then.
    pub(super) fn stack_from_instruction(&mut self, sample: &Sample, stack: &mut Vec<StackEntry>) {
        self.stack(sample, stack);
        if self.precise.get(sample.event.0) != Some(&true)
            || stack.first().map(|site| site.ip) == sample.ip
        {
            return;
        }
        let Some(leaf) = self.leaf(sample) else {
            return;
        };
        let function = |id| {
            let frame = self.frame(self.holder(id));
            (frame.library, frame.function())
        };
        let is_user = mode(sample) == Mode::User;
        let late = stack.iter().enumerate().filter_map(|(position, site)| {
            let is_passed = self.frame(site.frame).inlined || is_user && site.ip.is_kernel();
            (!is_passed).then(|| (position, function(site.frame) == function(leaf.frame)))
        });
        match Skid::of(late) {
            Skid::Within(frames) => drop(stack.drain(..frames)),
            // The kernel had returned to a program that is its caller for certain.
            Skid::Returned(_) if !is_user && !stack[0].ip.is_kernel() => {
                stack.insert(0, self.marker(SKID))
            }
            Skid::Returned(frames) => drop(stack.splice(..frames, [self.marker(SKID)])),
        }
        let callers = stack.len();
        push(stack, &self.lookup.frames, leaf);
        stack.rotate_left(callers);
    }

    /// The variable or mapping at a data address of a process, or of the kernel.
    pub fn data(&mut self, pid: Pid, address: Address) -> Option<DataSymbol> {
        let Self { spaces, lookup, .. } = self;
        if address.is_kernel() {
            return lookup.data_in_kernel(address.0, &mut spaces.libraries);
        }
        lookup.data_in_process(spaces.processes.get(pid)?, address.0, &mut spaces.libraries)
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        self.lookup.frames.get(id)
    }

    /// The function whose machine code a frame is in: the frame itself, unless it was inlined.
    pub fn holder(&self, mut id: FrameId) -> FrameId {
        while self.frame(id).inlined {
            id = id.outer();
        }
        id
    }

    pub fn library(&self, id: LibraryId) -> &Library {
        self.spaces.libraries.get(id)
    }

    /// The text of a name. It may hold any character.
    pub fn text(&self, name: Name) -> &str {
        self.lookup.names.text(name)
    }

    /// Why names are missing. Each reason is given once.
    pub fn take_diagnostics(&mut self) -> Vec<Diagnostic> {
        let libraries = &mut self.spaces.libraries;
        // Python's stubs for perf are JIT code. Only the end of a recording shows that it made none.
        if !libraries.files.provenance.live
            && libraries
                .all()
                .all(|(library, _)| library.kind != LibraryKind::Jit)
        {
            let sampled = libraries.all().filter(|&(_, is_read)| is_read);
            let hints = sampled
                .filter_map(|(library, _)| jit::interpreter_without_map(library.file_name()));
            for hint in Vec::from_iter(hints) {
                libraries.files.diagnostics.add(hint);
            }
        }
        libraries.files.diagnostics.take()
    }

    /// The means to read the code that this has named.
    #[cfg(feature = "cli")]
    pub fn into_disassembler(self) -> super::disassembler::Disassembler {
        super::disassembler::Disassembler::new(self.spaces.libraries, self.lookup.kernel)
    }

    /// From now on, notes each file that names come from.
    pub fn note_used_files(&mut self) {
        self.spaces.libraries.files.note_used_files();
    }

    /// The files that were noted since the last call, each with its name in an archive.
    pub fn take_used_files(&mut self) -> Vec<(Key, std::io::Result<std::fs::File>)> {
        self.spaces.libraries.files.take_used_files()
    }
}

fn is_precise(event: &EventInfo) -> bool {
    event.modifiers.is_precise() || PmuKind::named(&event.pmu).is_some_and(PmuKind::is_ibs)
}

/// Adds a site, and those that its function was inlined into.
#[inline]
fn push(stack: &mut Vec<StackEntry>, frames: &Frames, mut site: StackEntry) {
    stack.push(site);
    while frames.get(site.frame).inlined {
        site.frame = site.frame.outer();
        stack.push(site);
    }
}
