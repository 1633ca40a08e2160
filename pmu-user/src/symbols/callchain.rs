//! A sample to its addresses: the call chains that it holds, or what its copy of the stack yields.

use super::maps::{AddressSpaces, ProcessState};
use super::unwind::CodeAddress;
use super::walker::{MappedCode, Walker};
use crate::record::{Address, Header, Mode, Sample, Truncation};

/// The addresses of one sample at a time, innermost first.
pub struct Callchain {
    /// Only for a stream whose samples have copies of the stack.
    walker: Option<Walker>,
    unwound: Vec<Address>,
    pub kernel: Vec<CodeAddress>,
    pub user: Vec<CodeAddress>,
    /// By event: whether the user frames are those of a bare walk.
    bare_walks: Vec<bool>,
    /// Why the stack is known to end early.
    pub truncated: Option<Truncation>,
}

impl Callchain {
    pub fn new(header: &Header) -> Self {
        let fields = || header.events.iter().map(|event| event.fields);
        let has_copies = fields().any(|fields| fields.user_stack_bytes > 0);
        let masks = fields().map(|fields| fields.user_registers).collect();
        Self {
            walker: has_copies.then(|| Walker::new(header, masks)),
            bare_walks: fields()
                .map(|fields| !fields.unwound && fields.user_stack_bytes == 0)
                .collect(),
            unwound: Vec::new(),
            kernel: Vec::new(),
            user: Vec::new(),
            truncated: None,
        }
    }

    /// Whether it needs the binaries' unwind tables.
    pub fn unwinds(&self) -> bool {
        self.walker.is_some()
    }

    pub fn read<S: ProcessState>(&mut self, sample: &Sample, spaces: &mut AddressSpaces<S>) {
        let mut user = &sample.user_stack;
        self.truncated = sample.truncated;
        if let Some(walker) = &mut self.walker
            && !sample.user_state.registers.is_empty()
        {
            self.unwound.clone_from(user);
            let mut code = MappedCode::of(sample, spaces);
            self.truncated = walker.finish(sample, &mut code, &mut self.unwound).err();
            user = &self.unwound;
        }
        for (codes, addresses) in [
            (&mut self.kernel, &sample.kernel_stack),
            (&mut self.user, user),
        ] {
            codes.clear();
            codes.extend(addresses.iter().enumerate().map(|(depth, ip)| CodeAddress {
                address: ip.0,
                returned_to: depth > 0,
            }));
        }
    }

    /// Whether only the frames' names can tell if the user stack is whole.
    pub fn is_bare_walk(&self, sample: &Sample) -> bool {
        !self.user.is_empty() && self.bare_walks.get(sample.event.0) == Some(&true)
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

pub fn mode(sample: &Sample) -> Mode {
    match sample.mode {
        Mode::Unknown if sample.ip.is_some_and(Address::is_kernel) => Mode::Kernel,
        Mode::Unknown => Mode::User,
        known => known,
    }
}
