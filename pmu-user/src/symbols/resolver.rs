//! Follows a stream of records, and puts names to its samples.

use super::elf::Parts;
use super::frames::{Code, DataSymbol, Frame, FrameId, Frames, Name, Site};
use super::libraries::{Kind, Libraries, Library, LibraryId};
use super::namer::Namer;
use super::origin::{Options, Origin};
use super::processes::{Process, Processes};
use super::unwind::{Unwinder, unwinder};
use crate::record::{Address, EventInfo, Header, Mode, Pid, Record, Sample, Task, Time};

/// How often a live run frees the libraries that are no longer mapped.
const SWEEP_NS: u64 = 30_000_000_000;

/// Names threads, code and data. It must [`observe`](Self::observe) every record, in order.
///
/// An address that was seen before costs one hash lookup and no allocation.
pub struct Resolver {
    processes: Processes,
    namer: Namer,
    unwinder: Option<Box<dyn Unwinder>>,
    user_stack: Vec<Code>,
    /// By event: whether the hardware names the instruction, some time before the interrupt.
    precise: Vec<bool>,
    next_sweep: Time,
}

impl Resolver {
    pub fn new(header: &Header, options: Options) -> Self {
        let unwinder = unwinder(header);
        let parts = Parts {
            dwarf: options.inlined || options.lines,
            unwind: unwinder.is_some(),
        };
        let origin = Origin::new(header, options.live);
        let mut namer = Namer::new(
            Libraries::new(origin, header.build_ids.clone(), parts),
            options,
        );
        // The first look at the kernel's symbols is slow, and live samples must not wait for it.
        if options.live
            && header
                .events
                .iter()
                .any(|event| !event.modifiers.exclude_kernel)
        {
            namer.read_kernel_symbols();
        }
        let mut processes = Processes::default();
        processes.rename(Task::default(), namer.names.intern("swapper"), false);
        Self {
            processes,
            namer,
            unwinder,
            user_stack: Vec::new(),
            precise: header.events.iter().map(is_precise).collect(),
            next_sweep: Time(if options.live { 0 } else { u64::MAX }),
        }
    }

    /// Learns from the next record.
    pub fn observe(&mut self, record: &Record) {
        match record {
            Record::Sample(sample) => {
                if let Some(now) = sample.time.filter(|&now| now > self.next_sweep) {
                    self.next_sweep = Time(now.0.saturating_add(SWEEP_NS));
                    self.processes.expire(now);
                    self.namer
                        .libraries
                        .release_all_but(&self.processes.mapped_libraries());
                }
            }
            Record::Comm(comm) => {
                self.processes
                    .rename(comm.task, self.namer.names.intern(&comm.name), comm.exec)
            }
            Record::Fork(fork) => self.processes.fork(fork),
            Record::Exit(exit) => self.processes.exit(exit),
            Record::Mmap(mmap) if mmap.task.pid == Pid::KERNEL => self.namer.map_kernel(mmap),
            Record::Mmap(mmap) => {
                let library = self.namer.libraries.add(mmap);
                let process = self.processes.map(mmap, library);
                if self.namer.libraries.get(library).kind == Kind::Jit {
                    self.namer.perf_map(mmap.task.pid, process);
                }
            }
            _ => {}
        }
    }

    /// The name that a thread has now.
    pub fn comm(&self, task: Task) -> Option<Name> {
        self.processes.name(task)
    }

    /// The sample's instruction, in the innermost function.
    pub fn leaf(&mut self, sample: &Sample) -> Option<Site> {
        let ip = sample.ip?;
        let code = Code {
            address: ip.0,
            returned_to: false,
        };
        let frame = match (mode(sample), process_of(&mut self.processes, sample)) {
            (Mode::Kernel, _) => self.namer.in_kernel(code),
            (Mode::User, Some((pid, process))) => self.namer.in_process(pid, process, code),
            _ => self.namer.unknown(),
        };
        Some(Site { ip, frame })
    }

    /// Fills `stack` with the sample's frames, innermost first: the kernel's, then the user's.
    /// A sample that has no stack gives its instruction.
    pub fn stack(&mut self, sample: &Sample, stack: &mut Vec<Site>) {
        stack.clear();
        self.user_stack.clear();
        if let Some(unwinder) = &mut self.unwinder
            && let Some((_, process)) = process_of(&mut self.processes, sample)
        {
            unwinder.unwind(
                sample,
                process,
                &mut self.namer.libraries,
                &mut self.user_stack,
            );
        }
        let has_instruction = match mode(sample) {
            Mode::Kernel => !sample.kernel_stack.is_empty(),
            Mode::User => !sample.user_stack.is_empty() || !self.user_stack.is_empty(),
            _ => false,
        };
        if !has_instruction && let Some(site) = self.leaf(sample) {
            push(stack, &self.namer.frames, site);
        }
        for code in codes(&sample.kernel_stack) {
            stack.push(Site {
                ip: Address(code.address),
                frame: self.namer.in_kernel(code),
            });
        }
        let mut process = process_of(&mut self.processes, sample);
        if self.user_stack.is_empty() {
            self.user_stack.extend(codes(&sample.user_stack));
        }
        for &code in &self.user_stack {
            let ip = Address(code.address);
            let frame = match &mut process {
                Some((pid, process)) => self.namer.in_process(*pid, process, code),
                None => self.namer.unknown(),
            };
            push(stack, &self.namer.frames, Site { ip, frame });
        }
    }

    /// The same for a profile, which charges the innermost frame. A precise event's stack is taken
    /// at the later interrupt, so the sample's own instruction replaces the one that ran then.
    pub fn charged_stack(&mut self, sample: &Sample, stack: &mut Vec<Site>) {
        self.stack(sample, stack);
        if self.precise.get(sample.event.0) != Some(&true)
            || stack.first().map(|site| site.ip) == sample.ip
        {
            return;
        }
        let Some(leaf) = self.leaf(sample) else {
            return;
        };
        let is_late = |site: &&Site| {
            let frame = self.frame(site.frame);
            frame.inlined || in_upper_half(site.ip) && mode(sample) == Mode::User
        };
        let interrupted = stack.iter().take_while(is_late).count() + 1;
        stack.drain(..interrupted.min(stack.len()));
        let callers = stack.len();
        push(stack, &self.namer.frames, leaf);
        stack.rotate_left(callers);
    }

    /// The variable or mapping at a data address of a process, or of the kernel.
    pub fn data(&mut self, pid: Pid, address: Address) -> Option<DataSymbol> {
        if in_upper_half(address) {
            return self.namer.data_in_kernel(address.0);
        }
        self.namer
            .data_in_process(self.processes.get_mut(pid)?, address.0)
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        self.namer.frames.get(id)
    }

    /// The function whose machine code a frame is in: the frame itself, unless it was inlined.
    pub fn holder(&self, mut id: FrameId) -> FrameId {
        while self.frame(id).inlined {
            id = id.outer();
        }
        id
    }

    pub fn library(&self, id: LibraryId) -> &Library {
        self.namer.libraries.get(id)
    }

    /// The text of a name. It may hold any character.
    pub fn text(&self, name: Name) -> &str {
        self.namer.names.text(name)
    }

    /// Why names are missing. Each reason is given once.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.namer.libraries.warnings.take()
    }
}

fn is_precise(event: &EventInfo) -> bool {
    event.modifiers.is_precise() || event.pmu.starts_with("ibs_")
}

fn in_upper_half(address: Address) -> bool {
    address.0 >> 63 == 1
}

fn mode(sample: &Sample) -> Mode {
    match sample.mode {
        Mode::Unknown if sample.ip.is_some_and(in_upper_half) => Mode::Kernel,
        Mode::Unknown => Mode::User,
        known => known,
    }
}

fn process_of<'a>(processes: &'a mut Processes, sample: &Sample) -> Option<(Pid, &'a mut Process)> {
    let pid = sample.task?.pid;
    Some((pid, processes.get_mut(pid)?))
}

fn codes(stack: &[Address]) -> impl Iterator<Item = Code> {
    stack.iter().enumerate().map(|(depth, ip)| Code {
        address: ip.0,
        returned_to: depth > 0,
    })
}

/// Adds a site, and those that its function was inlined into.
#[inline]
fn push(stack: &mut Vec<Site>, frames: &Frames, mut site: Site) {
    stack.push(site);
    while frames.get(site.frame).inlined {
        site.frame = site.frame.outer();
        stack.push(site);
    }
}
