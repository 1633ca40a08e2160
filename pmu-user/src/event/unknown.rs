//! What to tell a user whose event has no meaning on this machine.

use super::syntax::Spec;
use super::tables::{Found, Tables};
use super::{ibs, listing};
use crate::error::Refusal;
use crate::machine::Machine;

/// No source knows `name`.
pub fn name(machine: &Machine, tables: &Tables<'_>, spec: &Spec<'_>, name: &str) -> Refusal {
    if ibs::lacks_ibs(machine, name) {
        return ibs::missing_ibs(machine, spec.text);
    }
    let may_be_pmu = spec.terms.is_some() && name == spec.head;
    if may_be_pmu && name.to_ascii_lowercase().starts_with("cpu") && !machine.has_core_pmu() {
        return no_core_pmu(machine, spec.text);
    }
    let listed = listing::all(machine, tables, &mut Vec::new());
    let pmus = machine
        .pmus
        .iter()
        .filter(|_| may_be_pmu)
        .map(|pmu| pmu.family());
    let near = nearest(
        name,
        listed
            .iter()
            .flat_map(listing::Listing::short_names)
            .chain(pmus),
    );
    let mut fixes = Vec::new();
    if !near.is_empty() {
        fixes.push(format!("did you mean {}?", near.join(" or ")));
    }
    let absence = tables.absence().filter(|_| !name.contains(':'));
    fixes.push(
        absence.unwrap_or_else(|| "`pmu list PATTERN` searches names and descriptions".into()),
    );
    let rule = match may_be_pmu {
        true => format!("this machine has no PMU or event called {name}"),
        false if spec.terms.is_some() && !name.contains(':') && !spec.head.starts_with(name) => {
            format!("{} has no event or term called {name}", spec.head)
        }
        false => format!("this machine has no event called {name}"),
    };
    Refusal::new(spec.text, rule, fixes.join("\n       "))
}

/// A table knows the event, but its PMU is not there, or is not the one that was named.
pub fn no_pmu(machine: &Machine, subject: &str, found: &Found<'_>) -> Refusal {
    let (pmu, name) = (found.pmu_name(), &found.definition.name);
    if !found.pmus(&machine.pmus).is_empty() {
        return Refusal::new(
            subject,
            format!("it is an event of {pmu}"),
            format!("write {name} alone"),
        );
    }
    if found.definition.boxes.is_empty() && !machine.has_core_pmu() {
        return no_core_pmu(machine, subject);
    }
    let rule = format!("it is an event of {pmu}, a PMU that this machine does not show");
    let module = if pmu.starts_with("amd") {
        "amd_uncore"
    } else {
        "intel_uncore"
    };
    let fix = match machine.is_guest() {
        true => "use a bare-metal machine: guests have no uncore".to_owned(),
        false => format!("if the processor has that unit: sudo modprobe {module}"),
    };
    Refusal::new(subject, rule, fix)
}

fn no_core_pmu(machine: &Machine, subject: &str) -> Refusal {
    let fix = match machine.is_guest() {
        true => "give this guest a virtual PMU, or use a software event such as cpu-clock",
        false => "use a software event such as cpu-clock; `pmu doctor` tells what works here",
    };
    Refusal::new(subject, "this machine has no core PMU", fix)
}

/// Up to three names that are a few slips away from `typed`, or that start with it.
pub fn nearest<'n>(typed: &str, names: impl Iterator<Item = &'n str>) -> Vec<&'n str> {
    let plain = |name: &str| name.to_ascii_lowercase().replace('-', "_");
    let (typed, reach) = (plain(typed), (typed.len() / 4).clamp(1, 5));
    let distance = |name: &'n str| {
        let plain = plain(name);
        let close = plain.len().abs_diff(typed.len()) <= reach;
        let slips = close
            .then(|| strsim::osa_distance(&typed, &plain))
            .filter(|slips| *slips <= reach);
        Some((
            slips.or(plain.starts_with(&typed).then_some(reach + 1))?,
            name,
        ))
    };
    let mut near: Vec<_> = names.filter_map(distance).collect();
    near.sort_unstable();
    near.dedup();
    near.into_iter().take(3).map(|(_, name)| name).collect()
}
