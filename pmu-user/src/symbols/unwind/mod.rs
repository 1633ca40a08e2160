//! Walks a copy of a user stack with the binaries' unwind tables.
//!
//! Each binary has a table in its own addresses, so processes share tables and cached rules.

mod arch;
mod table;

use framehop::FrameAddress;

pub use table::UnwindTable;

use super::frames::Code;
use super::libraries::{Kind, Libraries};
use super::processes::Process;
use crate::record::{Header, Sample};
use arch::{Arch, Stop};

const DEEPEST: usize = 1024;

/// Unwinds the samples of one stream.
pub trait Unwinder: Send {
    /// Adds the sample's user frames to `stack`. It stops rather than guess: at the end of the
    /// copy, at a binary that was not found, and at an address that is not code.
    fn unwind(
        &mut self,
        sample: &Sample,
        process: &Process,
        libraries: &mut Libraries,
        stack: &mut Vec<Code>,
    ) -> Option<()>;
}

/// `None` if the samples have no stack copies, or are of an architecture that we cannot walk.
pub fn unwinder(header: &Header) -> Option<Box<dyn Unwinder>> {
    header
        .events
        .iter()
        .find(|event| event.fields.user_stack_bytes > 0)?;
    let arch = Some(&*header.host.arch).filter(|arch| !arch.is_empty());
    match arch.unwrap_or(std::env::consts::ARCH) {
        "x86_64" => Some(Box::new(Walker::<table::X86>::new(header))),
        "aarch64" | "arm64" => Some(Box::new(Walker::<table::Arm>::new(header))),
        _ => None,
    }
}

struct Walker<A: Arch> {
    /// For each event, the registers that its samples hold.
    masks: Vec<u64>,
    /// Has no table, and so follows frame pointers: all that there is for JIT code.
    plain: A,
    cache: A::Cache,
}

impl<A: Arch> Walker<A> {
    fn new(header: &Header) -> Self {
        Self {
            masks: header
                .events
                .iter()
                .map(|event| event.fields.user_registers)
                .collect(),
            plain: A::default(),
            cache: A::Cache::default(),
        }
    }
}

impl<A: Arch<Cache: Send> + Send> Unwinder for Walker<A> {
    fn unwind(
        &mut self,
        sample: &Sample,
        process: &Process,
        libraries: &mut Libraries,
        stack: &mut Vec<Code>,
    ) -> Option<()> {
        let (state, mask) = (&sample.user_state, *self.masks.get(sample.event.0)?);
        let Stop {
            ip,
            sp,
            mut registers,
        } = A::sampled(&|number| {
            let position = (mask & ((1 << number) - 1)).count_ones() as usize;
            state
                .registers
                .get(position)
                .copied()
                .filter(|_| mask >> number & 1 == 1)
        })?;
        let word = |address: u64| {
            let bytes = state
                .stack
                .get(usize::try_from(address.checked_sub(sp)?).ok()?..)?;
            Some(u64::from_le_bytes(*bytes.first_chunk()?))
        };
        let mapping_of = |code: Code| {
            process
                .mappings
                .get(code.instruction())
                .filter(|mapping| mapping.executable)
        };
        let mut code = Code {
            address: ip,
            returned_to: false,
        };
        stack.push(code);
        let mut mapping = mapping_of(code)?;
        while stack.len() < DEEPEST {
            let (table, address) = if libraries.get(mapping.library).kind == Kind::Jit {
                (None, code.instruction())
            } else {
                let image = libraries.image(mapping.library)?;
                (
                    Some(image.unwind.as_ref()?),
                    image.address_of(mapping.offset_of(code.instruction()))?,
                )
            };
            if table.is_some_and(|table| table.ends_a_signal(address)) {
                // The handler was not called from there: the address is the trampoline's start.
                stack.last_mut()?.returned_to = false;
                let stop = A::interrupted(&registers, &word)?;
                (code, registers) = (
                    Code {
                        address: stop.ip,
                        returned_to: false,
                    },
                    stop.registers,
                );
            } else {
                let rules = table.map_or(Some(&self.plain), |table| A::of(&table.rules))?;
                let address = match code.returned_to {
                    true => FrameAddress::from_return_address(address.checked_add(1)?)?,
                    false => FrameAddress::from_instruction_pointer(address),
                };
                let caller =
                    rules.unwind_frame(address, &mut registers, &mut self.cache, &mut |at| {
                        word(at).ok_or(())
                    });
                code = Code {
                    address: caller.ok()??,
                    returned_to: true,
                };
            }
            mapping = mapping_of(code)?;
            stack.push(code);
        }
        Some(())
    }
}
