//! Why the kernel would not open an event or a group.

use pmu_common::schedule::{Conflict, Counters};

use super::names::{counted, group_name, names};
use crate::error::Refusal;
use crate::event::Event;
use crate::machine::{Machine, PmuKind};
use crate::plan::candidate::CandidateGroup;
use crate::plan::demand::register_name;
use crate::plan::hardware::{HardwarePmu, Rules};
use crate::plan::request::Purpose;

pub(super) const SPLIT_FIX: &str =
    "split the group, or end it with :W to have it split when it does not fit";

/// Why an event does not exist here.
pub fn absent(machine: &Machine, event: &Event, purpose: Purpose) -> Refusal {
    if event.unsupported {
        let rule = format!(
            "it is not supported, as {} has no such event",
            event.pmu.name
        );
        return Refusal::new(&event.name, rule, "`pmu list` shows those that it has");
    }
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

pub fn only_counts(event: &Event) -> Refusal {
    let (name, pmu) = (&event.name, &event.pmu.name);
    let rule = match event.pmu.kind {
        PmuKind::Uncore => format!("{pmu} is an uncore PMU, which counts but cannot sample"),
        _ => format!("{pmu} counts but cannot sample"),
    };
    let fix = format!("sample another event and add `--read {name}`, or use `pmu stat`");
    Refusal::new(name, rule, fix)
}

pub fn metric_sampled(event: &Event) -> Refusal {
    let rule = "a topdown metric can only be counted, in a group that `slots` leads";
    Refusal::new(&event.name, rule, "count it with `pmu stat`")
}

pub fn timing_sampled(event: &Event) -> Refusal {
    let rule = "it is a time that `pmu stat` measures, and no event of the kernel's";
    Refusal::new(&event.name, rule, "use cpu-clock")
}

pub fn two_pmus(first: (&Event, &HardwarePmu), other: (&Event, &HardwarePmu)) -> Refusal {
    let describe = |(event, hw): (&Event, &HardwarePmu)| {
        let kind = match hw.pmu.kind {
            PmuKind::Core => "core",
            PmuKind::Uncore => "uncore",
            _ => "IBS",
        };
        format!("{} is on the {kind} PMU {}", event.name, hw.pmu.name)
    };
    let rule = format!(
        "a group can use only one hardware PMU, but {} and {}",
        describe(first),
        describe(other)
    );
    let uncore = [other, first]
        .into_iter()
        .find(|(_, hw)| hw.pmu.kind == PmuKind::Uncore);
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
pub fn conflict(hw: &HardwarePmu, candidate: &CandidateGroup, conflict: Conflict) -> Refusal {
    let pmu = &hw.pmu.name;
    let hardware = candidate
        .members
        .iter()
        .filter_map(|member| Some((&member.event, member.demand?)));
    let hardware: Vec<_> = hardware.collect();
    let group = group_name(candidate.events());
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
            let kind = demand.claim.map_or("", |claim| register_name(hw, claim));
            let earlier = hardware[..member].iter().filter(|(_, other)| {
                other
                    .claim
                    .is_some_and(|claim| register_name(hw, claim) == kind)
            });
            let holders = names(earlier.map(|(event, _)| *event));
            let count = match hw.facts() {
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
        Conflict::Counters(_) if matches!(hw.rules, Rules::Ibs) => {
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
            let rule = if wanted == hw.empty.counters() & Counters::ANY_GENERAL {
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
