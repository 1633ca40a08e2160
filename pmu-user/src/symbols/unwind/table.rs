//! Which source of rules covers each address of a binary.

use std::ops::Range;

use gimli::UnwindContext;
use object::{Architecture, Object, ObjectSection, ObjectSymbol, SectionKind};
use pmu_common::unwind::{Arch, Frame, Rule, RuleKind};

use super::cfi::CallFrames;
use super::go;
use super::registers::Registers;
use crate::symbols::elf::{Elf, Gopclntab, addresses};

/// The C runtime's own functions have no information, and are shorter than this together.
const LONGEST_STUBS: u64 = 512;
/// Nor has the dynamic linker's entry point, which is shorter than this.
const LONGEST_ENTRY: u64 = 128;
/// A shorter gap only aligns the next function.
pub(super) const ALIGNMENT: u64 = 16;

/// A binary's rules, in the binary's own addresses.
pub struct UnwindTable {
    arch: Arch,
    sections: Vec<CallFrames>,
    go: Option<Gopclntab>,
    entry: Option<u64>,
    /// In order, and disjoint. What none covers is left by its frame pointer.
    pub(super) functions: Vec<Function>,
}

pub(super) struct Function {
    pub addresses: Range<u64>,
    rules: RuleSource,
}

#[derive(Clone, Copy)]
enum RuleSource {
    Fde { section: u8, offset: u32 },
    Go { index: u32 },
    Assumed(RuleKind),
}

impl UnwindTable {
    pub fn load<'a>(elf: &Elf<'a>, debug: Option<&Elf<'a>>) -> Option<Self> {
        let arch = match elf.architecture() {
            Architecture::X86_64 => Arch::X86_64,
            Architecture::Aarch64 => Arch::Aarch64,
            _ => return None,
        };
        let go = Gopclntab::of(elf);
        // Go's `.debug_frame` only repeats its frame sizes.
        let mut files = [Some(elf), debug]
            .into_iter()
            .flatten()
            .filter(|_| go.is_none());
        let debug_frame = files.find_map(|elf| CallFrames::debug_frame(elf, arch));
        let sections = [CallFrames::eh_frame(elf, arch), debug_frame];
        let sections: Vec<_> = sections.into_iter().flatten().collect();

        let mut functions = Vec::from_iter(signal_return(elf));
        for (index, function) in go.iter().flat_map(Gopclntab::functions) {
            let (addresses, index) = (function.addresses, index as u32);
            let rules = RuleSource::Go { index };
            functions.push(Function { addresses, rules });
        }
        for (section, frames) in (0..).zip(&sections) {
            frames.functions(|addresses, offset| {
                let offset = offset as u32;
                let rules = RuleSource::Fde { section, offset };
                functions.push(Function { addresses, rules });
            });
        }
        // Linkers leave the entries of discarded functions at address 0.
        functions
            .retain(|function| function.addresses.start != 0 && !function.addresses.is_empty());
        make_disjoint(&mut functions);
        let entry = entry_point(elf);
        functions.extend(assumed(elf, entry, &functions));
        make_disjoint(&mut functions);
        Some(Self {
            arch,
            sections,
            go,
            entry,
            functions,
        })
    }

    fn function_at(&self, address: u64) -> Option<&Function> {
        let after =
            (self.functions).partition_point(|function| function.addresses.start <= address);
        let function = self.functions.get(after.checked_sub(1)?)?;
        function.addresses.contains(&address).then_some(function)
    }

    /// Calls `row` with the start and the rule of each stretch of `function`, in order.
    pub(super) fn rules(
        &self,
        function: &Function,
        context: &mut UnwindContext<usize>,
        mut row: impl FnMut(u64, Rule),
    ) {
        // The entry point's information may say only from its second instruction that it has no caller.
        let mut row = |start, rule| {
            let is_entry = Some(start) == self.entry;
            if is_entry {
                row(start, Rule::of(RuleKind::Outermost));
            }
            row(start + u64::from(is_entry), rule);
        };
        let found = match function.rules {
            RuleSource::Fde { section, offset } => {
                self.sections[usize::from(section)].rules(offset as usize, context, &mut row)
            }
            RuleSource::Go { index } => (self.go.as_ref())
                .and_then(|go| go.function(index as usize))
                .map(|function| go::rules(&function, self.arch, &mut row)),
            RuleSource::Assumed(kind) => return row(function.addresses.start, Rule::of(kind)),
        };
        if found.is_none() {
            row(function.addresses.start, Rule::of(RuleKind::Expression));
        }
    }

    pub fn rule(&self, address: u64) -> Rule {
        let mut found = Rule::of(RuleKind::FramePointer);
        if let Some(function) = self.function_at(address) {
            self.rules(function, &mut UnwindContext::new(), |start, rule| {
                found = if start <= address { rule } else { found };
            });
        }
        found
    }

    /// The caller of a frame at `address`, whose rule is an [`Expression`](RuleKind::Expression).
    pub fn evaluate(
        &self,
        address: u64,
        frame: &Frame,
        innermost: Option<Registers>,
        read: &dyn Fn(u64) -> Option<u64>,
    ) -> Option<Frame> {
        let RuleSource::Fde { section, offset } = self.function_at(address)?.rules else {
            return None;
        };
        let place = (offset as usize, address);
        self.sections[usize::from(section)].caller(place, frame, innermost, read)
    }
}

/// Sorts them. Of two that overlap, the lower one stays, or else the one that came first.
fn make_disjoint(functions: &mut Vec<Function>) {
    functions.sort_by_key(|function| function.addresses.start);
    functions.dedup_by(|later, kept| later.addresses.start < kept.addresses.end);
}

/// Where arm64's signal handlers return to. The vDSO has no information for it.
fn signal_return(elf: &Elf) -> Option<Function> {
    elf.section_by_name(".interp").is_none().then_some(())?;
    (elf.architecture() == Architecture::Aarch64).then_some(())?;
    let mut symbols = elf.dynamic_symbols();
    let symbol = symbols.find(|symbol| symbol.name() == Ok("__kernel_rt_sigreturn"))?;
    Some(Function {
        addresses: symbol.address().checked_sub(4)?..symbol.address().checked_add(8)?,
        rules: RuleSource::Assumed(RuleKind::Signal),
    })
}

/// Where the kernel starts a process. Old linkers give a library such an address too.
fn entry_point(elf: &Elf) -> Option<u64> {
    let has = |name| elf.section_by_name(name).is_some();
    let is_program = has(".interp") || !has(".gnu.version_r");
    Some(elf.entry()).filter(|&entry| is_program && entry != u64::MAX)
}

/// What can be said of the code between `known` functions, other than that it has frame pointers.
fn assumed(elf: &Elf, entry: Option<u64>, known: &[Function]) -> Vec<Function> {
    let mut found = Vec::new();
    let mut assume = |addresses: Range<u64>, kind| {
        let rules = RuleSource::Assumed(kind);
        found.extend((!addresses.is_empty()).then_some(Function { addresses, rules }));
    };
    for section in elf
        .sections()
        .filter(|section| section.kind() == SectionKind::Text)
    {
        let is_plt = section.name().is_ok_and(|name| name.contains("plt"));
        for mut gap in gaps(known, addresses(&section)) {
            if let Some(entry) = entry.filter(|entry| gap.contains(entry)) {
                let end = gap.end.min(entry.saturating_add(LONGEST_ENTRY));
                assume(entry..end, RuleKind::Outermost);
                gap.start = end;
            }
            let len = gap.end - gap.start;
            let only_aligns =
                len < ALIGNMENT && gap.start % ALIGNMENT != 0 && gap.end % ALIGNMENT == 0;
            if is_plt || len <= LONGEST_STUBS && !only_aligns {
                assume(gap, RuleKind::Stub);
            }
        }
    }
    found
}

/// The parts of `within` that no function covers.
fn gaps(functions: &[Function], within: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let first = functions.partition_point(|function| function.addresses.end <= within.start);
    let covered = (functions[first..].iter())
        .map(|function| function.addresses.clone())
        .take_while(move |addresses| addresses.start < within.end)
        .chain(std::iter::once(within.end..within.end));
    let gaps = covered.scan(within.start, |end, next| {
        Some(std::mem::replace(end, next.end)..next.start)
    });
    gaps.filter(|gap| !gap.is_empty())
}
