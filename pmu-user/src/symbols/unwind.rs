//! Walks a copy of a user stack with the binaries' unwind tables.
//!
//! Each binary has a table in its own addresses, so processes share tables and cached rules.

use std::sync::Arc;

use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module};
use object::{Architecture, Object, ObjectSegment};

use super::elf::{Elf, addresses, section_bytes};
use super::frames::Code;
use super::libraries::{Kind, Libraries};
use super::processes::Process;
use crate::record::{Address, Header, Sample, UserState};

const DEEPEST: usize = 1024;

type Bytes = Arc<[u8]>;

/// How to leave each function of one binary.
pub enum UnwindTable {
    X86(UnwinderX86_64<Bytes>),
    Arm(UnwinderAarch64<Bytes>),
}

impl UnwindTable {
    pub fn load<'a>(elf: &Elf<'a>, debug: Option<&Elf<'a>>) -> Option<Self> {
        let range = |name| elf.section_by_name(name).as_ref().map(addresses);
        let base = elf.segments().map(|segment| segment.address()).min()?;
        // A file whose own code has no `.eh_frame` entries still has the C runtime's few.
        let debug_frame = [Some(elf), debug]
            .into_iter()
            .flatten()
            .find_map(|elf| section_bytes(elf, ".debug_frame"));
        let eh_frame = section_bytes(elf, ".eh_frame").filter(|eh_frame| {
            debug_frame
                .as_ref()
                .is_none_or(|other| eh_frame.len() >= other.len())
        });
        let sections = ExplicitModuleSectionInfo {
            base_svma: base,
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame,
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: section_bytes(elf, ".eh_frame_hdr"),
            debug_frame,
            ..ExplicitModuleSectionInfo::default()
        };
        let module = Module::new(String::new(), base..u64::MAX, base, sections);
        match elf.architecture() {
            Architecture::X86_64 => Some(Self::X86(with_module(module))),
            Architecture::Aarch64 => Some(Self::Arm(with_module(module))),
            _ => None,
        }
    }
}

fn with_module<U: framehop::Unwinder + Default>(module: U::Module) -> U {
    let mut unwinder = U::default();
    unwinder.add_module(module);
    unwinder
}

/// Unwinds the samples of one stream.
pub struct Unwinder {
    /// For each event, the registers that its samples hold.
    masks: Vec<u64>,
    walker: AnyWalker,
}

enum AnyWalker {
    X86(Walker<UnwinderX86_64<Bytes>>),
    Arm(Walker<UnwinderAarch64<Bytes>>),
}

struct Walker<U: framehop::Unwinder> {
    /// Has no table, and so follows frame pointers: all that there is for JIT code.
    plain: U,
    cache: U::Cache,
}

impl Unwinder {
    /// `None` if the samples have no stack copies, or are of an architecture that we cannot walk.
    pub fn new(header: &Header) -> Option<Self> {
        let fields = || header.events.iter().map(|event| event.fields);
        fields().find(|fields| fields.user_stack_bytes > 0)?;
        let arch = Some(&*header.host.arch).filter(|arch| !arch.is_empty());
        let walker = match arch.unwrap_or(std::env::consts::ARCH) {
            "x86_64" => AnyWalker::X86(Walker {
                plain: UnwinderX86_64::new(),
                cache: CacheX86_64::new(),
            }),
            "aarch64" | "arm64" => AnyWalker::Arm(Walker {
                plain: UnwinderAarch64::new(),
                cache: CacheAarch64::new(),
            }),
            _ => return None,
        };
        Some(Self {
            masks: fields().map(|fields| fields.user_registers).collect(),
            walker,
        })
    }

    /// Adds the sample's user frames to `stack`, as far as the copy and the tables reach.
    pub fn unwind(
        &mut self,
        sample: &Sample,
        process: &Process,
        libraries: &mut Libraries,
        stack: &mut Vec<Address>,
    ) -> Option<()> {
        let (state, mask) = (&sample.user_state, *self.masks.get(sample.event.0)?);
        // By perf's number for it.
        let register = |number: u32| {
            let position = (mask & ((1 << number) - 1)).count_ones() as usize;
            state
                .registers
                .get(position)
                .copied()
                .filter(|_| mask >> number & 1 == 1)
        };
        let mut walk = Walk {
            state,
            process,
            libraries,
            stack,
        };
        match &mut self.walker {
            AnyWalker::X86(walker) => {
                let (bp, sp, ip) = (register(6)?, register(7)?, register(8)?);
                walk.run(
                    walker,
                    ip,
                    sp,
                    UnwindRegsX86_64::new(ip, sp, bp),
                    |table| match table {
                        UnwindTable::X86(table) => Some(table),
                        UnwindTable::Arm(_) => None,
                    },
                )
            }
            AnyWalker::Arm(walker) => {
                let (fp, lr, sp, pc) = (register(29)?, register(30)?, register(31)?, register(32)?);
                // Signed return addresses carry their signature above the 48 bits of address.
                let registers = UnwindRegsAarch64::new_with_ptr_auth_mask(
                    PtrAuthMask(u64::MAX >> 16),
                    lr,
                    sp,
                    fp,
                );
                walk.run(walker, pc, sp, registers, |table| match table {
                    UnwindTable::Arm(table) => Some(table),
                    UnwindTable::X86(_) => None,
                })
            }
        }
    }
}

struct Walk<'a> {
    state: &'a UserState,
    process: &'a Process,
    libraries: &'a mut Libraries,
    stack: &'a mut Vec<Address>,
}

impl Walk<'_> {
    /// Stops rather than guess: at a binary that was not found, and at an address that is not code.
    fn run<U: framehop::Unwinder>(
        &mut self,
        walker: &mut Walker<U>,
        ip: u64,
        sp: u64,
        mut registers: U::UnwindRegs,
        select: fn(&UnwindTable) -> Option<&U>,
    ) -> Option<()> {
        let word = |address: u64| {
            let bytes = self
                .state
                .stack
                .get(usize::try_from(address.checked_sub(sp)?).ok()?..)?;
            Some(u64::from_le_bytes(*bytes.first_chunk()?))
        };
        let code_at = |code: Code| {
            self.process
                .mappings
                .get(code.instruction())
                .filter(|mapping| mapping.executable)
        };
        let mut code = Code {
            address: ip,
            returned_to: false,
        };
        self.stack.push(Address(ip));
        let mut mapping = code_at(code)?;
        while self.stack.len() < DEEPEST {
            let (table, address) = if self.libraries.get(mapping.library).kind == Kind::Jit {
                (&walker.plain, code.instruction())
            } else {
                let image = self.libraries.image(mapping.library)?;
                (
                    select(image.unwind.as_ref()?)?,
                    image.address_of(mapping.offset_of(code.instruction()))?,
                )
            };
            let address = match code.returned_to {
                true => FrameAddress::from_return_address(address.checked_add(1)?)?,
                false => FrameAddress::from_instruction_pointer(address),
            };
            let caller =
                table.unwind_frame(address, &mut registers, &mut walker.cache, &mut |at| {
                    word(at).ok_or(())
                });
            code = Code {
                address: caller.ok()??,
                returned_to: true,
            };
            mapping = code_at(code)?;
            self.stack.push(Address(code.address));
        }
        Some(())
    }
}
