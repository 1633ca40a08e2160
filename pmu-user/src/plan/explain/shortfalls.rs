//! Why a group that opens does not always run.

use pmu_common::schedule::Counters;

use super::names::{counted, group_name, names};
use super::refusals::SPLIT_FIX;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::error::Refusal;
use crate::event::Event;
use crate::machine::Machine;
use crate::plan::candidate::CandidateGroup;
use crate::plan::hardware::{HardwarePmu, PinnedBy};
use crate::plan::planned::PlannedGroup;

/// How to get back the counter that the watchdog holds.
pub const WATCHDOG_FIX: &str = "turn the watchdog off with `sudo sysctl kernel.nmi_watchdog=0`";

fn general_counters(hw: &HardwarePmu) -> String {
    counted(hw.empty.counters() & Counters::ANY_GENERAL)
}

fn scheduling(cause: impl Into<String>) -> Diagnostic {
    Diagnostic::new(DiagnosticKind::Scheduling, cause)
}

/// A refusal's rule and fix, for a group that is kept in the plan.
pub fn as_shortfall(refusal: &Refusal) -> Diagnostic {
    scheduling(&refusal.rule).fix(&refusal.fix)
}

pub fn shortfalls(groups: &[PlannedGroup]) -> Vec<Diagnostic> {
    let mut causes: Vec<(&Diagnostic, Vec<&PlannedGroup>)> = Vec::new();
    for group in groups {
        let Some(cause) = &group.shortfall else {
            continue;
        };
        match causes.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, hit)) => hit.push(group),
            None => causes.push((cause, vec![group])),
        }
    }
    let about_groups = |(why, hit): (&Diagnostic, Vec<&PlannedGroup>)| {
        let subject = match hit[..] {
            [only] => group_name(&only.events),
            _ => names(hit.iter().flat_map(|group| &group.events)),
        };
        let never = hit.iter().all(|group| group.coverage == 0.0);
        let outcome = if never { "never run" } else { "be multiplexed" };
        Diagnostic {
            cause: format!("will {outcome}: {}", why.cause),
            ..why.clone().about(subject)
        }
    };
    causes.into_iter().map(about_groups).collect()
}

/// What stands in a group's way, and how to move it.
fn obstacles(hw: &HardwarePmu, watchdog: bool, others: bool) -> (Vec<String>, Vec<String>) {
    let held_by = |wanted| {
        hw.holders
            .iter()
            .filter(|(holder, _)| *holder == wanted)
            .count()
    };
    let (mut causes, mut fixes) = (Vec::new(), Vec::new());
    if watchdog && held_by(PinnedBy::Watchdog) > 0 {
        causes.push("the NMI watchdog holds one".to_owned());
        fixes.push(WATCHDOG_FIX.to_owned());
    }
    if let (true, held @ 1..) = (others, held_by(PinnedBy::OtherProgram)) {
        causes.push(format!("another program's pinned events hold {held}"));
        fixes.push("stop that program".to_owned());
    }
    (causes, fixes)
}

/// Why a group that opens never gets the counters. `ours` are the plan's own pinned groups.
pub fn starved(hw: &HardwarePmu, candidate: &CandidateGroup, ours: &[&CandidateGroup]) -> Refusal {
    let subject = group_name(candidate.events());
    let demands = candidate.demands();
    let fits_beside = |keep: &dyn Fn(PinnedBy) -> bool| hw.held_by(keep).with(&demands).is_ok();
    if !fits_beside(&|_| false) {
        let rule = "with SMT on, an erratum leaves half of the counters while a memory event runs";
        return Refusal::new(subject, rule, SPLIT_FIX);
    }
    let only_ours = fits_beside(&|_| true);
    let others_suffice = !fits_beside(&|holder| holder == PinnedBy::OtherProgram);
    let watchdog_suffices = !fits_beside(&|holder| holder == PinnedBy::Watchdog);
    let (mut causes, mut fixes) = obstacles(
        hw,
        !only_ours && (watchdog_suffices || !others_suffice),
        !only_ours && (others_suffice || !watchdog_suffices),
    );
    if only_ours {
        let pinned = names(ours.iter().flat_map(|candidate| candidate.events()));
        causes.push(format!("{pinned} is pinned there"));
        fixes.push("pin fewer events".to_owned());
    }
    if demands.len() > 1 {
        fixes.push("split the group".to_owned());
    }
    let rule = format!(
        "it never gets the counters that it needs: {} has {}, and {}",
        hw.pmu.name,
        general_counters(hw),
        causes.join(" and ")
    );
    Refusal::new(subject, rule, fixes.join(", or "))
}

/// Why `groups` take turns. Among them are `starved` ones, which use up turns without running.
/// `wanted` are the counters that any of their events could use.
pub fn multiplexed(
    hw: &HardwarePmu,
    groups: usize,
    starved: usize,
    wanted: Counters,
) -> Diagnostic {
    let pmu = &hw.pmu.name;
    if starved > 0 {
        let cause = format!("a group that never runs shuts out those behind it on {pmu}");
        return scheduling(cause).fix("remove or split that group");
    }
    let watchdog_in_the_way = hw.taken().iter().any(|&(counter, holder)| {
        holder == PinnedBy::Watchdog && wanted.iter().any(|wanted| wanted == counter)
    });
    let (causes, mut fixes) = obstacles(hw, watchdog_in_the_way, true);
    fixes.insert(0, "ask for fewer events at once".to_owned());
    let causes: String = causes
        .iter()
        .map(|cause| format!(", and {cause}"))
        .collect();
    scheduling(format!(
        "{groups} groups take turns, since they do not fit together: {pmu} has {}{}{causes}",
        general_counters(hw),
        registers(hw),
    ))
    .fix(fixes.join(", or "))
}

fn registers(hw: &HardwarePmu) -> String {
    match hw.facts().map_or(0, |facts| facts.offcore.len()) {
        0 => String::new(),
        count => format!(" and room for {count} offcore values"),
    }
}

pub fn reads_do_not_fit(
    hw: &HardwarePmu,
    reads: &[CandidateGroup],
    candidates: &[CandidateGroup],
) -> Refusal {
    let on_pmu = |candidates: &[CandidateGroup]| {
        names(
            candidates
                .iter()
                .filter(|candidate| candidate.is_on(hw))
                .flat_map(CandidateGroup::events),
        )
    };
    let (mut causes, mut fixes) = obstacles(hw, true, true);
    if let samplers @ [_, ..] = &candidates
        .iter()
        .filter(|candidate| candidate.is_on(hw))
        .collect::<Vec<_>>()[..]
    {
        let samplers = names(samplers.iter().flat_map(|candidate| candidate.events()));
        causes.push(format!("{samplers} must run beside them"));
    }
    fixes.insert(0, "read fewer events".to_owned());
    let causes: String = causes
        .iter()
        .map(|cause| format!(", and {cause}"))
        .collect();
    let rule = format!(
        "events that are read with each sample must always be on a counter, and these do not \
         fit: {} has {}{}{causes}",
        hw.pmu.name,
        general_counters(hw),
        registers(hw),
    );
    Refusal::new(
        format!("--read {}", on_pmu(reads)),
        rule,
        fixes.join(", or "),
    )
}

pub fn split(events: &[Event]) -> Diagnostic {
    scheduling("this weak group cannot run whole, so it is split").about(group_name(events))
}

pub fn not_alone(event: &Event) -> Diagnostic {
    scheduling("Intel marks it TakenAlone, so the other general counters of its group may miscount")
        .about(&event.name)
        .fix("give it a run of its own")
}

pub fn assumed(hw: &HardwarePmu) -> Diagnostic {
    let cause = format!(
        "its counters are not known, so coverage assumes {}",
        general_counters(hw)
    );
    scheduling(cause).about(&hw.pmu.name)
}

/// Why `events` were off their counters, when the plan had room for them.
pub fn contention(machine: &Machine, events: &[Event]) -> Diagnostic {
    let on_ibs = |event: &Event| {
        event.pmu.kind.is_ibs() || (event.modifiers.is_precise() && machine.pmu("ibs_op").is_some())
    };
    if events.iter().any(on_ibs) {
        let cause = "IBS serves one event at a time on a CPU, and another program is using it";
        return scheduling(cause)
            .fix("stop that program; perf's default event, cycles:P, is one of IBS's");
    }
    let fix = match machine.nmi_watchdog {
        true => format!("stop other profilers, or {WATCHDOG_FIX}"),
        false => "stop other profilers".to_owned(),
    };
    scheduling("other events hold the counters").fix(fix)
}
