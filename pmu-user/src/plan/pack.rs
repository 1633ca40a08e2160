//! Gathers loose events into few groups that each fit, so that they count over the same time.

use std::collections::HashMap;

use pmu_common::schedule::{Demand, Schedule};

use super::demand::{SLOTS, code};
use super::draft::Draft;
use super::predict::pinned_board;
use super::unit::{Rules, Unit, Units};

pub(super) fn pack<'u>(
    units: &'u Units,
    reads: &[Draft<'u>],
    mut drafts: Vec<Draft<'u>>,
) -> Vec<Draft<'u>> {
    for unit in units.iter().filter(|unit| unit.known) {
        let board = pinned_board(unit, reads, &drafts);
        let may_join = |draft: &mut Draft| {
            draft.is_on(unit) && is_packable(unit, draft) && draft.runs_on(&board)
        };
        let loose = drafts.extract_if(.., may_join).collect();
        drafts.extend(first_fit(&board, loose));
    }
    drafts.sort_by_cached_key(|draft| draft.position(units));
    drafts
}

fn is_packable(unit: &Unit, draft: &Draft) -> bool {
    let rules_known = match unit.rules {
        Rules::Core { .. } => true,
        // Other boxes tie events to counters in ways that only the vendor's table tells.
        Rules::Uncore => {
            draft
                .events()
                .all(|event| event.constraint.counters.is_some())
                || unit.pmu.name.starts_with("amd_")
                || unit.pmu.family() == "uncore_imc"
        }
        Rules::Ibs | Rules::FreeRunning => false,
    };
    let alone = draft.events().any(|event| event.constraint.taken_alone);
    draft.loose && rules_known && !alone && !draft.is_pinned() && !draft.is_exclusive()
}

/// The events with the fewest choices go first, each into the first group that has room.
fn first_fit<'u>(pinned: &Schedule, mut loose: Vec<Draft<'u>>) -> Vec<Draft<'u>> {
    loose.sort_by_cached_key(|draft| {
        let choices = |demand: &Demand| {
            let registers = demand.claim.map(|claim| claim.alternatives.count_ones());
            (registers.unwrap_or(u32::MAX), demand.counters.len())
        };
        // A topdown group must come first, since its leader has to stay one.
        (
            draft.members.len() == 1,
            draft.demands().first().map(choices),
        )
    });
    let mut bins: Vec<(Draft, Schedule)> = Vec::new();
    // Groups only fill up, so a demand need not ask again where its like was turned away.
    let mut turned_away: HashMap<Vec<Demand>, usize> = HashMap::new();
    for draft in loose {
        let demands = draft.demands();
        let start = match draft.members.len() {
            1 => turned_away.get(&demands).copied().unwrap_or(0),
            _ => bins.len(),
        };
        let room = bins
            .iter()
            .enumerate()
            .skip(start)
            .find_map(|(at, (bin, board))| {
                let fuller = board.with(&demands).ok()?;
                let opens = board.validate(&[bin.demands(), demands.clone()].concat());
                opens.ok().map(|()| (at, fuller))
            });
        let at = room.as_ref().map_or(bins.len(), |(at, _)| *at);
        match room {
            Some((at, fuller)) => {
                bins[at].0.members.extend(draft.members);
                bins[at].1 = fuller;
            }
            None => bins.push((draft, pinned.with(&demands).unwrap_or(pinned.clone()))),
        }
        turned_away.insert(demands, at);
    }
    bins.into_iter()
        .map(|(bin, _)| in_typed_order(bin, pinned))
        .collect()
}

/// The group with its events as the user ordered them, if that order fits too.
fn in_typed_order<'u>(packed: Draft<'u>, pinned: &Schedule) -> Draft<'u> {
    let mut typed = Draft {
        members: packed.members.clone(),
        ..packed
    };
    let facts = typed.unit.and_then(Unit::facts);
    typed.members.sort_by_key(|member| {
        let leads = facts.is_some_and(|facts| code(facts, member.event.encoding) == SLOTS);
        (!leads, member.event.entry)
    });
    if typed.runs_on(pinned) { typed } else { packed }
}
