//! DWARF's call frame information: `.eh_frame` and `.debug_frame`.

use std::ops::Range;
use std::sync::Arc;

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, EndianSlice, EvaluationResult,
    FrameDescriptionEntry, LittleEndian, Location, Register, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection, UnwindTableRow, Value, Vendor,
};
use object::{Object, ObjectSection};
use pmu_common::unwind::{Arch, Frame, Rule, RuleKind, Tracked};

use super::registers::{Numbers, Registers};
use crate::symbols::elf::{Elf, each_fde, section_bytes};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Fde<'a> = FrameDescriptionEntry<Bytes<'a>>;

/// The CFA of an entry in an x86-64 PLT: `rsp + 8 + ((rip & 15) >= 11) * 8`.
const PLT_EXPRESSION: [u8; 11] = [0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22];
/// No compiler's expression comes near this, and a damaged one may loop.
const MOST_OPERATIONS: u32 = 256;

/// Which section it is. They differ in how their entries are framed.
#[derive(Clone, Copy)]
enum Format {
    EhFrame,
    DebugFrame,
}

/// One section of call frame information.
pub struct CallFrames {
    arch: Arch,
    format: Format,
    bytes: Arc<[u8]>,
    bases: BaseAddresses,
}

/// Runs `$body` with `$section` as gimli's type for the format.
macro_rules! with_section {
    ($frames:expr, |$section:ident| $body:expr) => {{
        let vendor = match $frames.arch {
            Arch::X86_64 => Vendor::Default,
            Arch::Aarch64 => Vendor::AArch64,
        };
        match $frames.format {
            Format::EhFrame => {
                let mut $section = EhFrame::new(&$frames.bytes, LittleEndian);
                $section.set_vendor(vendor);
                $body
            }
            Format::DebugFrame => {
                let mut $section = DebugFrame::new(&$frames.bytes, LittleEndian);
                $section.set_vendor(vendor);
                $body
            }
        }
    }};
}

impl CallFrames {
    pub fn eh_frame(elf: &Elf, arch: Arch) -> Option<Self> {
        let address = elf.section_by_name(".eh_frame")?.address();
        Some(Self {
            arch,
            format: Format::EhFrame,
            bytes: section_bytes(elf, ".eh_frame")?,
            bases: BaseAddresses::default().set_eh_frame(address),
        })
    }

    pub fn debug_frame(elf: &Elf, arch: Arch) -> Option<Self> {
        Some(Self {
            arch,
            format: Format::DebugFrame,
            bytes: section_bytes(elf, ".debug_frame")?,
            bases: BaseAddresses::default(),
        })
    }

    /// Calls `found` with the addresses and the offset of each function's entry.
    pub fn functions(&self, found: impl FnMut(Range<u64>, usize)) {
        with_section!(self, |section| each_fde(&section, &self.bases, found));
    }

    /// Calls `row` with the start and the rule of each row of the entry at `offset`.
    pub fn rules(
        &self,
        offset: usize,
        context: &mut UnwindContext<usize>,
        mut row: impl FnMut(u64, Rule),
    ) -> Option<()> {
        with_section!(self, |section| {
            let fde = self.fde(&section, offset)?;
            if fde.is_signal_trampoline() && self.arch == Arch::X86_64 {
                row(fde.initial_address(), Rule::of(RuleKind::Signal));
                return Some(());
            }
            let mut rows = fde.rows(&section, &self.bases, context).ok()?;
            let mut next = fde.initial_address();
            while let Ok(Some(found)) = rows.next_row() {
                let is_plt = |cfa: &UnwindExpression<usize>| {
                    cfa.get(&section).is_ok_and(|cfa| *cfa.0 == PLT_EXPRESSION)
                };
                let rule = reduce(self.arch, found, is_plt);
                row(
                    found.start_address(),
                    rule.unwrap_or(Rule::of(RuleKind::Expression)),
                );
                next = found.end_address();
            }
            // The last good rule must not cover what follows a damaged instruction.
            if next < fde.end_address() {
                row(next, Rule::of(RuleKind::Expression));
            }
            Some(())
        })
    }

    fn fde<'a, S: UnwindSection<Bytes<'a>>>(&self, section: &S, offset: usize) -> Option<Fde<'a>> {
        (section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset)).ok()
    }

    /// The caller of `frame`, at `address` of the entry at `offset`, by all that DWARF can say.
    /// `innermost` has the other registers, if this is the frame that was sampled.
    pub fn caller(
        &self,
        (offset, address): (usize, u64),
        frame: &Frame,
        innermost: Option<Registers>,
        read: &dyn Fn(u64) -> Option<u64>,
    ) -> Option<Frame> {
        let numbers = Numbers::of(self.arch);
        let register = |number: Register| match number {
            _ if number == numbers.sp => Some(frame.sp),
            _ if number == numbers.ip => Some(frame.ip),
            _ if number == numbers.tracked[0] => frame.register(Tracked::Fp, read),
            _ if number == numbers.tracked[1] => frame.register(Tracked::BxOrLr, read),
            _ => innermost?.get(number),
        };
        let mut context = UnwindContext::new();
        with_section!(self, |section| {
            let fde = self.fde(&section, offset)?;
            let row = fde.unwind_info_for_address(&section, &self.bases, &mut context, address);
            let row = row.ok()?;
            let value = |expression: &UnwindExpression<usize>, cfa| {
                let evaluation = expression
                    .get(&section)
                    .ok()?
                    .evaluation(fde.cie().encoding());
                evaluate(evaluation, cfa, &register, read)
            };
            let cfa = match row.cfa() {
                &CfaRule::RegisterAndOffset {
                    register: base,
                    offset,
                } => register(base)?.wrapping_add_signed(offset),
                CfaRule::Expression(expression) => value(expression, None)?,
            };
            let restored = |number| match row.register(number) {
                None | Some(RegisterRule::SameValue) => register(number),
                Some(RegisterRule::Offset(offset)) => read(cfa.wrapping_add_signed(offset)),
                Some(RegisterRule::ValOffset(offset)) => Some(cfa.wrapping_add_signed(offset)),
                Some(RegisterRule::Register(other)) => register(other),
                Some(RegisterRule::Expression(place)) => read(value(&place, Some(cfa))?),
                Some(RegisterRule::ValExpression(expression)) => value(&expression, Some(cfa)),
                Some(_) => None,
            };
            // A slot that the copy lacks has been popped, so the register has the value again.
            let tracked = (numbers.tracked).map(|number| {
                restored(number)
                    .or_else(|| register(number))
                    .unwrap_or_default()
            });
            let ip = restored(fde.cie().return_address_register())?;
            // `longjmp` names the new stack pointer apart from the CFA.
            let sp = row.register(numbers.sp).and_then(|_| restored(numbers.sp));
            Some(Frame::returned_to(ip, sp.unwrap_or(cfa), tracked))
        })
    }
}

/// A row as a [`Rule`], if one can hold it.
fn reduce(
    arch: Arch,
    row: &UnwindTableRow<usize>,
    is_plt: impl Fn(&UnwindExpression<usize>) -> bool,
) -> Option<Rule> {
    let numbers = Numbers::of(arch);
    match (arch, row.register(numbers.return_address)) {
        (_, Some(RegisterRule::Undefined)) => return Some(Rule::of(RuleKind::Outermost)),
        (Arch::X86_64, Some(RegisterRule::Offset(-8))) | (Arch::Aarch64, _) => {}
        (Arch::X86_64, _) => return None,
    }
    let (kind, offset) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => match register {
            _ if register == numbers.sp => (RuleKind::FromSp, offset),
            _ if register == numbers.tracked[0] => (RuleKind::FromFp, offset),
            gimli::X86_64::RBX if arch == Arch::X86_64 => (RuleKind::FromBx, offset),
            _ => return None,
        },
        CfaRule::Expression(ref cfa) => is_plt(cfa).then_some((RuleKind::Plt, 0))?,
    };
    let mut rule = Rule::of(kind).with_offset(offset)?;
    for (tracked, number) in [Tracked::Fp, Tracked::BxOrLr]
        .into_iter()
        .zip(numbers.tracked)
    {
        match row.register(number) {
            None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => {}
            Some(RegisterRule::Offset(offset)) => rule = rule.with_saved(tracked, offset)?,
            Some(_) => return None,
        }
    }
    let (fp, other) = (rule.saved(Tracked::Fp), rule.saved(Tracked::BxOrLr));
    let is_linked = match arch {
        Arch::X86_64 => kind == RuleKind::FromFp && (rule.offset(), fp) == (16, 16),
        Arch::Aarch64 => other != 0 && fp == other + 8,
    };
    Some(if is_linked { rule.linked() } else { rule })
}

fn evaluate(
    mut evaluation: gimli::Evaluation<Bytes>,
    cfa: Option<u64>,
    register: &dyn Fn(Register) -> Option<u64>,
    read: &dyn Fn(u64) -> Option<u64>,
) -> Option<u64> {
    evaluation.set_max_iterations(MOST_OPERATIONS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister {
                register: number, ..
            } => evaluation.resume_with_register(Value::Generic(register(number)?)),
            EvaluationResult::RequiresMemory {
                address, size: 8, ..
            } => evaluation.resume_with_memory(Value::Generic(read(address)?)),
            _ => return None,
        };
    }
    match evaluation.as_result().first()?.location {
        Location::Address { address } => Some(address),
        _ => None,
    }
}
