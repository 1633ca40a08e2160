//! Rules for Go's functions, from their frame sizes.

use pmu_common::unwind::{Arch, Rule, RuleKind, Tracked};

use crate::symbols::elf::GoFunction;

/// Calls `row` with the start and the rule of each stretch of the function.
pub fn rules(function: &GoFunction, arch: Arch, mut row: impl FnMut(u64, Rule)) {
    let start = function.addresses.start;
    if function.is_outermost {
        return row(start, Rule::of(RuleKind::Outermost));
    }
    row(start, Rule::of(RuleKind::FramePointer));
    if !function.switches_stacks {
        for (start, size) in function.frame_sizes() {
            row(
                start,
                rule(arch, size).unwrap_or(Rule::of(RuleKind::FramePointer)),
            );
        }
    }
}

/// Every Go function that has a frame keeps the frame pointer in it.
fn rule(arch: Arch, size: i64) -> Option<Rule> {
    let rule = Rule::of(RuleKind::FromSp);
    Some(match (arch, size) {
        (Arch::X86_64, 0) => rule.with_offset(8)?,
        (Arch::X86_64, _) => (rule.with_offset(size.checked_add(8)?)?)
            .with_saved(Tracked::Fp, -16)?
            .linked(),
        (Arch::Aarch64, 0) => rule,
        (Arch::Aarch64, _) => (rule.with_offset(size)?)
            .with_saved(Tracked::BxOrLr, -size)?
            .with_saved(Tracked::Fp, -size - 8)?
            .linked(),
    })
}
