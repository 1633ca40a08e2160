//! A sample to its addresses: the call chains that it holds, or what its copy of the stack yields.

use super::maps::{AddressSpaces, Libraries, LibraryKind, Mapping, ProcessState};
use super::ranges::Ranges;
use super::unwind::{Code, CodeMap, UnwindTable, Unwinder, unwinder};
use crate::record::{Address, Header, Mode, Sample};

/// The addresses of one sample at a time, innermost first.
pub struct Callchain {
    unwinder: Option<Box<dyn Unwinder>>,
    pub kernel: Vec<Code>,
    pub user: Vec<Code>,
}

impl Callchain {
    pub fn new(header: &Header) -> Self {
        Self {
            unwinder: unwinder(header),
            kernel: Vec::new(),
            user: Vec::new(),
        }
    }

    /// Whether it needs the binaries' unwind tables.
    pub fn unwinds(&self) -> bool {
        self.unwinder.is_some()
    }

    pub fn read<S: ProcessState>(&mut self, sample: &Sample, spaces: &mut AddressSpaces<S>) {
        self.kernel.clear();
        self.kernel.extend(codes(&sample.kernel_stack));
        self.user.clear();
        if let Some(unwinder) = &mut self.unwinder
            && let Some(process) = sample.task.and_then(|task| spaces.processes.get(task.pid))
        {
            let mut code = MappedCode {
                mappings: &process.mappings,
                libraries: &mut spaces.libraries,
            };
            unwinder.unwind(sample, &mut code, &mut self.user);
        }
        if self.user.is_empty() {
            self.user.extend(codes(&sample.user_stack));
        }
    }

    /// Whether it starts with the instruction that was interrupted.
    pub fn has_instruction(&self, sample: &Sample) -> bool {
        match mode(sample) {
            Mode::Kernel => !self.kernel.is_empty(),
            Mode::User => !self.user.is_empty(),
            _ => false,
        }
    }
}

struct MappedCode<'a> {
    mappings: &'a Ranges<Mapping>,
    libraries: &'a mut Libraries,
}

impl CodeMap for MappedCode<'_> {
    fn is_code(&self, address: u64) -> bool {
        (self.mappings.get(address)).is_some_and(|mapping| mapping.executable)
    }

    fn table(&mut self, address: u64) -> Option<(Option<&UnwindTable>, u64)> {
        let mapping = (self.mappings.get(address)).filter(|mapping| mapping.executable)?;
        if self.libraries.get(mapping.library).kind == LibraryKind::Jit {
            return Some((None, address));
        }
        let image = self.libraries.image(mapping.library)?;
        let address = image.segments.address_of(mapping.offset_of(address))?;
        Some((Some(image.unwind.as_ref()?), address))
    }
}

pub fn in_upper_half(address: Address) -> bool {
    address.0 >> 63 == 1
}

pub fn mode(sample: &Sample) -> Mode {
    match sample.mode {
        Mode::Unknown if sample.ip.is_some_and(in_upper_half) => Mode::Kernel,
        Mode::Unknown => Mode::User,
        known => known,
    }
}

fn codes(stack: &[Address]) -> impl Iterator<Item = Code> {
    stack.iter().enumerate().map(|(depth, ip)| Code {
        address: ip.0,
        returned_to: depth > 0,
    })
}
