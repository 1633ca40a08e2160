//! Gathers loose events into few groups that each fit, so that they count over the same time.

use std::collections::HashMap;

use pmu_common::schedule::{Demand, Schedule};

use super::candidate::CandidateGroup;
use super::demand::{SLOTS, code};
use super::hardware::{HardwarePmu, HardwarePmus, Rules};
use super::predict::{pinned_schedule, turns};
use crate::machine::BoxCounters;

pub(super) fn pack<'u>(
    pmus: &'u HardwarePmus,
    reads: &[CandidateGroup<'u>],
    mut candidates: Vec<CandidateGroup<'u>>,
) -> Vec<CandidateGroup<'u>> {
    for hw in pmus.iter().filter(|hw| hw.rules_known) {
        let schedule = pinned_schedule(hw, reads, &candidates);
        let may_join = |candidate: &mut CandidateGroup| {
            candidate.is_on(hw) && is_packable(hw, candidate) && candidate.runs_on(&schedule)
        };
        let loose: Vec<_> = candidates.extract_if(.., may_join).collect();
        let packed = first_fit(&schedule, loose.clone());
        // Taken one by one, events keep every counter busy. Only a core's are worth idle counters,
        // for ratios that are exact within a group.
        let costs_time = || least_share(&schedule, &packed) < least_share(&schedule, &loose);
        let apart = matches!(hw.rules, Rules::Uncore) && packed.len() > 1 && costs_time();
        candidates.extend(if apart { loose } else { packed });
    }
    candidates.sort_by_cached_key(|candidate| candidate.position(pmus));
    candidates
}

/// The smallest share of the time that one of `groups` gets.
fn least_share(pinned: &Schedule, groups: &[CandidateGroup]) -> f64 {
    let least = turns(pinned, groups.iter()).into_iter().min();
    least.unwrap_or(0) as f64 / groups.len() as f64
}

fn is_packable(hw: &HardwarePmu, candidate: &CandidateGroup) -> bool {
    let rules_known = match hw.rules {
        Rules::Core { .. } => true,
        // Other boxes tie events to counters in ways that only the vendor's table tells.
        Rules::Uncore => {
            candidate
                .events()
                .all(|event| event.constraint.counters.is_some())
                || BoxCounters::is_unconstrained(&hw.pmu)
        }
        Rules::Ibs | Rules::FreeRunning => false,
    };
    let alone = candidate.events().any(|event| event.constraint.taken_alone);
    candidate.loose && rules_known && !alone && !candidate.is_pinned() && !candidate.is_exclusive()
}

/// The events with the fewest choices go first, each into the first group that has room.
fn first_fit<'u>(pinned: &Schedule, mut loose: Vec<CandidateGroup<'u>>) -> Vec<CandidateGroup<'u>> {
    loose.sort_by_cached_key(|candidate| {
        let choices = |demand: &Demand| {
            let registers = demand.claim.map(|claim| claim.alternatives.count_ones());
            (registers.unwrap_or(u32::MAX), demand.counters.len())
        };
        // A topdown group must come first, since its leader has to stay one.
        (
            candidate.members.len() == 1,
            candidate.demands().first().map(choices),
        )
    });
    let mut bins: Vec<(CandidateGroup, Schedule)> = Vec::new();
    // Groups only fill up, so a demand need not ask again where its like was turned away.
    let mut turned_away: HashMap<Vec<Demand>, usize> = HashMap::new();
    for candidate in loose {
        let demands = candidate.demands();
        let start = match candidate.members.len() {
            1 => turned_away.get(&demands).copied().unwrap_or(0),
            _ => bins.len(),
        };
        let room = bins
            .iter()
            .enumerate()
            .skip(start)
            .find_map(|(at, (bin, schedule))| {
                let fuller = schedule.with(&demands).ok()?;
                let opens = schedule.validate(&[bin.demands(), demands.clone()].concat());
                opens.ok().map(|()| (at, fuller))
            });
        let at = room.as_ref().map_or(bins.len(), |(at, _)| *at);
        match room {
            Some((at, fuller)) => {
                bins[at].0.members.extend(candidate.members);
                bins[at].1 = fuller;
            }
            None => bins.push((candidate, pinned.with(&demands).unwrap_or(pinned.clone()))),
        }
        turned_away.insert(demands, at);
    }
    bins.into_iter()
        .map(|(bin, _)| in_typed_order(bin, pinned))
        .collect()
}

/// The group with its events as the user ordered them, if that order fits too.
fn in_typed_order<'u>(packed: CandidateGroup<'u>, pinned: &Schedule) -> CandidateGroup<'u> {
    let mut typed = CandidateGroup {
        members: packed.members.clone(),
        ..packed
    };
    let facts = typed.hw.and_then(HardwarePmu::facts);
    typed.members.sort_by_key(|member| {
        let leads = facts.is_some_and(|facts| code(facts, &member.event) == SLOTS);
        (!leads, member.event.entry)
    });
    if typed.runs_on(pinned) { typed } else { packed }
}
