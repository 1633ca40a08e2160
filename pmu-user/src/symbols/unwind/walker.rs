//! The walk from one frame to the next.

use framehop::FrameAddress;

use super::arch::{Arch, Stop};
use super::code::Code;
use super::table::{self, UnwindTable};
use crate::record::{Header, Sample};

const DEEPEST: usize = 1024;

/// The code of one process.
pub trait CodeMap {
    fn is_code(&self, address: u64) -> bool;

    /// The table for the code at `address`, and that code's address in it. JIT code has no table.
    /// `None` if the binary was not found, or has none.
    fn table(&mut self, address: u64) -> Option<(Option<&UnwindTable>, u64)>;
}

/// Unwinds the samples of one stream.
pub trait Unwinder: Send {
    /// Adds the sample's user frames to `stack`. It stops rather than guess: at the end of the
    /// copy, at a binary that was not found, and at an address that is not code.
    fn unwind(
        &mut self,
        sample: &Sample,
        process: &mut dyn CodeMap,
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
        process: &mut dyn CodeMap,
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
        let mut code = Code {
            address: ip,
            returned_to: false,
        };
        stack.push(code);
        while stack.len() < DEEPEST {
            let (table, address) = process.table(code.instruction())?;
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
            process.is_code(code.instruction()).then_some(())?;
            stack.push(code);
        }
        Some(())
    }
}
