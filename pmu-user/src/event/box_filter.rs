//! `config1` of an Intel uncore event: the value for its box's filter registers.
//!
//! The driver keeps only the bits that the event uses, and drops the others in silence.

use super::Event;
use crate::error::Refusal;
use crate::machine::{Field, PmuKind, Register};

/// Skylake-SP's CHA: the events that read each part of the filters, as masks and codes of `config`.
const SKYLAKE_CHA: [(u64, &[u64], u64); 3] = [
    (0xff, &[0x35, 0x36], 0xffff_ffff << 32),
    (0xff, &[0x38], 0x1fff),
    (
        0xffff,
        &[0x0334, 0x0534, 0x0934, 0x1134, 0x3134, 0x9134],
        0x3ff << 17,
    ),
];

/// Refuses filter bits that the kernel would drop.
pub fn check(subject: &str, event: &Event) -> Result<(), Refusal> {
    let (pmu, config, value) = (&event.pmu, event.encoding.config, event.encoding.config1);
    if value == 0 || pmu.kind != PmuKind::Uncore || !pmu.name.starts_with("uncore_") {
        return Ok(());
    }
    let fields = pmu.fields();
    let mask = |term| fields.get(term).map_or(0, |field| field.mask);
    let is_filter = |field: &&Field| field.register == Register::Config1;
    let all = (fields.values().filter(is_filter)).fold(0, |all, field| all | field.mask);
    let used = if config & mask("tid_en") != 0 {
        all
    } else if pmu.family() == "uncore_cha" && mask("filter_opc0") != 0 {
        let rows = SKYLAKE_CHA.iter();
        let rows = rows.filter(|(mask, codes, _)| codes.contains(&(config & mask)));
        rows.fold(0, |used, (.., bits)| used | bits) & all
    } else if mask("tid_en") != 0 {
        all & !mask("filter_tid")
    } else {
        all
    };
    if value & !used == 0 {
        return Ok(());
    }
    let usable = fields
        .iter()
        .filter(|(_, field)| is_filter(field) && field.mask & used != 0);
    let usable: Vec<_> = usable.map(|(term, _)| term.as_str()).collect();
    let fix = match &usable[..] {
        _ if value & !used & !mask("filter_tid") == 0 => "add tid_en, or leave them out".to_owned(),
        [] => "leave them out".to_owned(),
        terms => format!("use the terms that it takes: {}", terms.join(", ")),
    };
    let rule = format!(
        "the kernel would ignore the bits {:#x} of config1: this event of {} has no such filter",
        value & !used,
        pmu.family()
    );
    Err(Refusal::new(subject, rule, fix))
}
