//! Runs the kernel's scheduler over the groups, to learn each one's share of the time.

use std::sync::Arc;

use pmu_common::schedule::{Counter, Counters, Demand, FlexibleGroup, Schedule, rotate};

use super::draft::Draft;
use super::unit::{Rules, Unit, Units};
use super::{Plan, PlannedGroup, PlannedPmu, Purpose, explain};
use crate::error::Refusal;

pub(super) fn predict(units: &Units, reads: &[Draft], drafts: &[Draft]) -> Result<Plan, Refusal> {
    let unopposed = |draft: &Draft| {
        let missing = draft.events().find(|event| event.pmu.is_missing());
        let no_pmu = |event| explain::no_pmu(units.machine, event, Purpose::Count);
        PlannedGroup {
            events: draft.events().cloned().collect(),
            pmu: draft.unit.map(|unit| Arc::clone(&unit.pmu)),
            counters: vec![None; draft.members.len()],
            coverage: if missing.is_some() { 0.0 } else { 1.0 },
            shortfall: missing.map(|event| explain::as_shortfall(&no_pmu(event))),
        }
    };
    let mut plan = Plan {
        groups: drafts.iter().map(unopposed).collect(),
        reads: reads.iter().map(unopposed).collect(),
        pmus: Vec::new(),
        warnings: Vec::new(),
    };
    for unit in units.iter() {
        let reads = reads.iter().zip(&mut plan.reads).map(|pair| (pair, true));
        let groups = drafts.iter().zip(&mut plan.groups);
        let groups = groups.map(|(draft, planned)| ((draft, planned), draft.is_pinned()));
        let mut entrants: Vec<_> = (reads.chain(groups))
            .filter(|((draft, _), _)| draft.is_on(unit))
            .map(|((draft, planned), pinned)| Entrant::new(draft, planned, pinned))
            .collect();
        schedule(unit, &mut entrants);
        let crowded = entrants
            .iter()
            .any(|entrant| entrant.planned.coverage < 1.0);
        if crowded && !unit.sized {
            plan.warnings.push(explain::assumed(unit));
        }
        plan.pmus.extend(describe(unit));
    }
    for unit in units.iter().filter(|unit| unit.sized) {
        let is_short =
            |(draft, planned): (&Draft, &PlannedGroup)| draft.is_on(unit) && planned.coverage < 1.0;
        let mut all = reads
            .iter()
            .zip(&plan.reads)
            .chain(drafts.iter().zip(&plan.groups));
        if reads.iter().any(|read| read.is_on(unit)) && all.any(is_short) {
            return Err(explain::reads_do_not_fit(unit, reads, drafts));
        }
    }
    Ok(plan)
}

/// The PMU with everything that is pinned and finds room, oldest first.
pub(super) fn pinned_board(unit: &Unit, reads: &[Draft], drafts: &[Draft]) -> Schedule {
    let pinned = reads
        .iter()
        .chain(drafts.iter().filter(|draft| draft.is_pinned()));
    pinned
        .filter(|draft| draft.is_on(unit))
        .fold(unit.held(), |board, draft| {
            board.with(&draft.demands()).unwrap_or(board)
        })
}

/// A group that wants the counters of one PMU, and the place for its outcome.
struct Entrant<'a> {
    draft: &'a Draft<'a>,
    demands: Vec<Demand>,
    pinned: bool,
    planned: &'a mut PlannedGroup,
}

impl<'a> Entrant<'a> {
    fn new(draft: &'a Draft, planned: &'a mut PlannedGroup, pinned: bool) -> Self {
        Self {
            draft,
            demands: draft.demands(),
            pinned,
            planned,
        }
    }

    fn never_runs(&mut self, why: &Refusal) {
        self.planned.coverage = 0.0;
        self.planned.shortfall = Some(explain::as_shortfall(why));
    }

    fn take_counters(&mut self, assignment: &mut impl Iterator<Item = Option<Counter>>) {
        for (member, counter) in self.draft.members.iter().zip(&mut self.planned.counters) {
            *counter = member.demand.and_then(|_| assignment.next()?);
        }
    }
}

fn schedule(unit: &Unit, entrants: &mut [Entrant]) {
    let mut board = unit.held();
    let strangers = board.assignment().count();
    let mut pinned: Vec<&mut Entrant> = Vec::new();
    let mut flexible = Vec::new();
    let mut shut = false;
    for entrant in entrants {
        if let Err(conflict) = entrant.draft.validate() {
            entrant.never_runs(&explain::conflict(unit, entrant.draft, conflict));
        } else if !entrant.pinned {
            flexible.push(entrant);
        } else if let (false, Ok(fuller)) = (shut, board.with(&entrant.demands)) {
            board = fuller;
            shut = entrant.draft.is_exclusive();
            pinned.push(entrant);
        } else {
            let ours: Vec<_> = pinned.iter().map(|entrant| entrant.draft).collect();
            entrant.never_runs(&explain::starved(unit, entrant.draft, &ours));
        }
    }
    let ours: Vec<_> = pinned.iter().map(|entrant| entrant.draft).collect();
    let turns = if shut {
        vec![0; flexible.len()]
    } else {
        turns(&board, &flexible)
    };
    let (count, starved) = (
        turns.len(),
        turns.iter().filter(|&&turns| turns == 0).count(),
    );
    let demands = flexible.iter().flat_map(|entrant| &entrant.demands);
    let wanted = demands.fold(Counters::NONE, |all, demand| all | demand.counters);
    let multiplexed = explain::multiplexed(unit, count, starved, wanted);
    // Groups that always run are shown side by side, and the others each in a turn that it leads.
    let mut together = pinned;
    let mut sharing = Vec::new();
    for (entrant, turns) in flexible.into_iter().zip(turns) {
        if turns == 0 {
            entrant.never_runs(&explain::starved(unit, entrant.draft, &ours));
        } else if turns < count {
            entrant.planned.coverage = turns as f64 / count as f64;
            entrant.planned.shortfall = Some(multiplexed.clone());
            sharing.push(entrant);
        } else {
            board = board.with(&entrant.demands).unwrap_or(board);
            together.push(entrant);
        }
    }
    let mut assignment = board.assignment().skip(strangers);
    for entrant in together {
        entrant.take_counters(&mut assignment);
    }
    let before = board.assignment().count();
    for entrant in sharing {
        if let Ok(turn) = board.with(&entrant.demands) {
            entrant.take_counters(&mut turn.assignment().skip(before));
        }
    }
}

fn turns(pinned: &Schedule, flexible: &[&mut Entrant]) -> Vec<usize> {
    let contenders = flexible.iter().map(|entrant| FlexibleGroup {
        demands: &entrant.demands,
        exclusive: entrant.draft.is_exclusive(),
        turns: 0,
    });
    let mut contenders: Vec<_> = contenders.collect();
    rotate(pinned, &mut contenders);
    contenders.iter().map(|contender| contender.turns).collect()
}

fn describe(unit: &Unit) -> Option<PlannedPmu> {
    (!matches!(unit.rules, Rules::FreeRunning)).then(|| PlannedPmu {
        pmu: Arc::clone(&unit.pmu),
        core: unit.facts().filter(|_| unit.known).map(|facts| facts.name),
        counters: unit.empty.counters(),
        taken: unit.taken(),
    })
}
