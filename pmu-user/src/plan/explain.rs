//! The planner's words: for each refusal and shortfall, the event, the rule and the fix.

use pmu_common::schedule::{Conflict, Counters};

use super::demand::register_name;
use super::draft::Draft;
use super::unit::{Holder, Rules, Unit};
use super::{PlannedGroup, Purpose};
use crate::error::Refusal;
use crate::event::Event;
use crate::machine::{Machine, PmuKind};

/// How to get back the counter that the watchdog holds.
pub const WATCHDOG_FIX: &str = "turn the watchdog off with `sudo sysctl kernel.nmi_watchdog=0`";
const SPLIT_FIX: &str = "split the group, or end it with :W to have it split when it does not fit";

/// The names of some events, cut short so that a long list stays readable.
fn names<'e>(events: impl IntoIterator<Item = &'e Event>) -> String {
    const SHOWN: usize = 8;
    let names: Vec<_> = events
        .into_iter()
        .map(|event| event.name.as_str())
        .collect();
    match names.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(","), rest.len()),
        _ => names.join(","),
    }
}

/// An event's name, or a group's in braces.
pub fn group_name<'e>(events: impl IntoIterator<Item = &'e Event>) -> String {
    let events: Vec<_> = events.into_iter().collect();
    match events[..] {
        [only] => only.name.clone(),
        _ => format!("{{{}}}", names(events)),
    }
}

/// Such as `4 counters (gp0 to gp3)`.
fn counted(counters: Counters) -> String {
    let general = counters & Counters::ANY_GENERAL;
    let all: Vec<_> = counters.iter().map(|counter| counter.to_string()).collect();
    let list = match &all[..] {
        [only] => return format!("1 counter ({only})"),
        [first, _, .., last] if counters == Counters::first_general(general.len()) => {
            format!("{first} to {last}")
        }
        _ => all.join(", "),
    };
    format!("{} counters ({list})", all.len())
}

fn general_counters(unit: &Unit) -> String {
    counted(unit.empty.counters() & Counters::ANY_GENERAL)
}

/// A refusal's rule and fix, for a group that is kept in the plan.
pub(super) fn as_shortfall(refusal: &Refusal) -> String {
    format!("{}; {}", refusal.rule, refusal.fix)
}

pub(super) fn shortfalls(groups: &[PlannedGroup]) -> Vec<String> {
    let mut causes: Vec<(&str, Vec<&PlannedGroup>)> = Vec::new();
    for group in groups {
        let Some(cause) = &group.shortfall else {
            continue;
        };
        match causes.iter_mut().find(|(known, _)| known == cause) {
            Some((_, hit)) => hit.push(group),
            None => causes.push((cause, vec![group])),
        }
    }
    let sentence = |(cause, hit): &(&str, Vec<&PlannedGroup>)| {
        let subject = match hit[..] {
            [only] => group_name(&only.events),
            _ => names(hit.iter().flat_map(|group| &group.events)),
        };
        let never = hit.iter().all(|group| group.coverage == 0.0);
        let outcome = if never { "never run" } else { "be multiplexed" };
        format!("{subject} will {outcome}: {cause}")
    };
    causes.iter().map(sentence).collect()
}

pub(super) fn no_pmu(machine: &Machine, event: &Event, purpose: Purpose) -> Refusal {
    let (rule, enable) = if machine.is_guest() {
        (
            "this guest has no core PMU",
            "have the hypervisor expose it (QEMU: -cpu host,pmu=on)",
        )
    } else {
        (
            "the kernel found no core PMU, as in most guests",
            "see why with `pmu doctor`",
        )
    };
    let fix = match purpose {
        Purpose::Count => enable.to_owned(),
        Purpose::Sample => format!("use a software event such as cpu-clock, or {enable}"),
    };
    Refusal::new(&event.name, rule, fix)
}

pub(super) fn only_counts(event: &Event) -> Refusal {
    let (name, pmu) = (&event.name, &event.pmu.name);
    let rule = match event.pmu.kind {
        PmuKind::Uncore => format!("{pmu} is an uncore PMU, which counts but cannot sample"),
        _ => format!("{pmu} counts but cannot sample"),
    };
    let fix = format!("sample another event and add `--read {name}`, or use `pmu stat`");
    Refusal::new(name, rule, fix)
}

pub(super) fn metric_sampled(event: &Event) -> Refusal {
    let rule = "a topdown metric can only be counted, in a group that `slots` leads";
    Refusal::new(&event.name, rule, "count it with `pmu stat`")
}

pub(super) fn timing_sampled(event: &Event) -> Refusal {
    let rule = "it is a time that `pmu stat` measures, and no event of the kernel's";
    Refusal::new(&event.name, rule, "use cpu-clock")
}

pub(super) fn two_pmus(first: (&Event, &Unit), other: (&Event, &Unit)) -> Refusal {
    let describe = |(event, unit): (&Event, &Unit)| {
        let kind = match unit.pmu.kind {
            PmuKind::Core => "core",
            PmuKind::Uncore => "uncore",
            _ => "IBS",
        };
        format!("{} is on the {kind} PMU {}", event.name, unit.pmu.name)
    };
    let rule = format!(
        "a group can use only one hardware PMU, but {} and {}",
        describe(first),
        describe(other)
    );
    let uncore = [other, first]
        .into_iter()
        .find(|(_, unit)| unit.pmu.kind == PmuKind::Uncore);
    let fix = match uncore {
        Some((event, _)) => format!(
            "list them outside the braces; to get {0} with each sample, use `--read {0}`",
            event.name
        ),
        None => "list them outside the braces, where each runs on its own PMU".to_owned(),
    };
    Refusal::new(&other.0.name, rule, fix)
}

/// Why the kernel would not open a group.
pub(super) fn conflict(unit: &Unit, draft: &Draft, conflict: Conflict) -> Refusal {
    let pmu = &unit.pmu.name;
    let hardware = draft
        .members
        .iter()
        .filter_map(|member| Some((&member.event, member.demand?)));
    let hardware: Vec<_> = hardware.collect();
    let group = group_name(draft.events());
    if let Some((event, _)) = hardware
        .iter()
        .find(|(_, demand)| demand.counters.is_empty())
    {
        let rule = format!("{pmu} has no counter that can count it as written");
        let fix = "ask for less precision, or see `pmu doctor` for the counters that are here";
        return Refusal::new(&event.name, rule, fix);
    }
    match conflict {
        Conflict::Registers { member } => {
            let (event, demand) = hardware[member];
            let kind = demand.claim.map_or("", |claim| register_name(unit, claim));
            let earlier = hardware[..member].iter().filter(|(_, other)| {
                other
                    .claim
                    .is_some_and(|claim| register_name(unit, claim) == kind)
            });
            let holders = names(earlier.map(|(event, _)| *event));
            let count = match unit.facts() {
                Some(facts) if kind.starts_with("offcore") => facts.offcore.len(),
                _ => 1,
            };
            let limit = match count {
                1 => format!("{pmu} has one {kind} register for it"),
                2 => format!("{pmu} has two {kind} registers"),
                _ => format!("{pmu} has {count} {kind} registers"),
            };
            let rule = format!(
                "{limit}, and {holders} in its group left none that can hold its value; \
                 only equal values under the same event code are sure to share one"
            );
            Refusal::new(&event.name, rule, SPLIT_FIX)
        }
        Conflict::Counters(_) if matches!(unit.rules, Rules::Ibs) => {
            let rule =
                format!("{pmu} runs one event at a time, so a group cannot hold two IBS events");
            Refusal::new(
                group,
                rule,
                "list them outside the braces, where they take turns",
            )
        }
        Conflict::Counters(wanted) => {
            let general = wanted & Counters::ANY_GENERAL;
            let wanted = if general.is_empty() { wanted } else { general };
            let rule = if wanted == unit.empty.counters() & Counters::ANY_GENERAL {
                let pairs = hardware.iter().filter(|(_, demand)| demand.paired);
                let pairs = pairs.map(|(event, _)| format!("; {} takes two", event.name));
                format!(
                    "a group runs all at once, and its {} hardware events need more than the {} of {pmu}{}",
                    hardware.len(),
                    counted(wanted),
                    pairs.collect::<String>()
                )
            } else {
                let tied = hardware
                    .iter()
                    .filter(|(_, demand)| demand.counters.without(wanted).is_empty());
                format!(
                    "a group runs all at once, and {} are tied to the same {} of {pmu}",
                    names(tied.map(|(event, _)| *event)),
                    counted(wanted)
                )
            };
            Refusal::new(group, rule, SPLIT_FIX)
        }
    }
}

/// What stands in a group's way, and how to move it.
fn obstacles(unit: &Unit, watchdog: bool, strangers: bool) -> (Vec<String>, Vec<String>) {
    let held_by = |wanted| {
        unit.holders
            .iter()
            .filter(|(holder, _)| *holder == wanted)
            .count()
    };
    let (mut causes, mut fixes) = (Vec::new(), Vec::new());
    if watchdog && held_by(Holder::Watchdog) > 0 {
        causes.push("the NMI watchdog holds one".to_owned());
        fixes.push(WATCHDOG_FIX.to_owned());
    }
    if let (true, held @ 1..) = (strangers, held_by(Holder::Stranger)) {
        causes.push(format!("another program's pinned events hold {held}"));
        fixes.push("stop that program".to_owned());
    }
    (causes, fixes)
}

/// Why a group that opens never gets the counters. `ours` are the plan's own pinned groups.
pub(super) fn starved(unit: &Unit, draft: &Draft, ours: &[&Draft]) -> Refusal {
    let subject = group_name(draft.events());
    let demands = draft.demands();
    let fits_beside = |keep: &dyn Fn(Holder) -> bool| unit.held_by(keep).with(&demands).is_ok();
    if !fits_beside(&|_| false) {
        let rule = "with SMT on, an erratum leaves half of the counters while a memory event runs";
        return Refusal::new(subject, rule, SPLIT_FIX);
    }
    let only_ours = fits_beside(&|_| true);
    let strangers_suffice = !fits_beside(&|holder| holder == Holder::Stranger);
    let watchdog_suffices = !fits_beside(&|holder| holder == Holder::Watchdog);
    let (mut causes, mut fixes) = obstacles(
        unit,
        !only_ours && (watchdog_suffices || !strangers_suffice),
        !only_ours && (strangers_suffice || !watchdog_suffices),
    );
    if only_ours {
        let pinned = names(ours.iter().flat_map(|draft| draft.events()));
        causes.push(format!("{pinned} is pinned there"));
        fixes.push("pin fewer events".to_owned());
    }
    if demands.len() > 1 {
        fixes.push("split the group".to_owned());
    }
    let rule = format!(
        "it never gets the counters that it needs: {} has {}, and {}",
        unit.pmu.name,
        general_counters(unit),
        causes.join(" and ")
    );
    Refusal::new(subject, rule, fixes.join(", or "))
}

/// Why `groups` take turns. Among them are `starved` ones, which use up turns without running.
/// `wanted` are the counters that any of their events could use.
pub(super) fn multiplexed(unit: &Unit, groups: usize, starved: usize, wanted: Counters) -> String {
    let pmu = &unit.pmu.name;
    if starved > 0 {
        return format!(
            "a group that never runs shuts out those behind it on {pmu}; remove or split that group"
        );
    }
    let watchdog_in_the_way = unit.taken().iter().any(|&(counter, holder)| {
        holder == Holder::Watchdog && wanted.iter().any(|wanted| wanted == counter)
    });
    let (causes, mut fixes) = obstacles(unit, watchdog_in_the_way, true);
    fixes.insert(0, "ask for fewer events at once".to_owned());
    let causes: String = causes
        .iter()
        .map(|cause| format!(", and {cause}"))
        .collect();
    format!(
        "{groups} groups take turns, since they do not fit together: {pmu} has {}{}{causes}; {}",
        general_counters(unit),
        registers(unit),
        fixes.join(", or ")
    )
}

fn registers(unit: &Unit) -> String {
    match unit.facts().map_or(0, |facts| facts.offcore.len()) {
        0 => String::new(),
        count => format!(" and room for {count} offcore values"),
    }
}

pub(super) fn reads_do_not_fit(unit: &Unit, reads: &[Draft], drafts: &[Draft]) -> Refusal {
    let on_unit = |drafts: &[Draft]| {
        names(
            drafts
                .iter()
                .filter(|draft| draft.is_on(unit))
                .flat_map(Draft::events),
        )
    };
    let (mut causes, mut fixes) = obstacles(unit, true, true);
    if let samplers @ [_, ..] = &drafts
        .iter()
        .filter(|draft| draft.is_on(unit))
        .collect::<Vec<_>>()[..]
    {
        let samplers = names(samplers.iter().flat_map(|draft| draft.events()));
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
        unit.pmu.name,
        general_counters(unit),
        registers(unit),
    );
    Refusal::new(
        format!("--read {}", on_unit(reads)),
        rule,
        fixes.join(", or "),
    )
}

pub(super) fn split(events: &[Event]) -> String {
    format!(
        "the weak group {} cannot run whole, so it is split",
        group_name(events)
    )
}

pub(super) fn not_alone(event: &Event) -> String {
    format!(
        "{}: Intel marks it TakenAlone, so the other general counters of its group may miscount; \
         give it a run of its own",
        event.name
    )
}

pub(super) fn assumed(unit: &Unit) -> String {
    format!(
        "the counters of {} are not known, so its coverage assumes {}",
        unit.pmu.name,
        general_counters(unit)
    )
}
