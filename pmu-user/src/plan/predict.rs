//! Runs the kernel's scheduler over the groups, to learn each one's share of the time.

use std::sync::Arc;

use pmu_common::schedule::{Counter, Counters, Demand, FlexibleGroup, Schedule, rotate};

use super::candidate::CandidateGroup;
use super::explain;
use super::hardware::{HardwarePmu, HardwarePmus, Rules};
use super::planned::{Plan, PlannedGroup, PlannedPmu};
use super::request::Purpose;
use crate::error::Refusal;

pub(super) fn predict(
    pmus: &HardwarePmus,
    reads: &[CandidateGroup],
    candidates: &[CandidateGroup],
) -> Result<Plan, Refusal> {
    let unopposed = |candidate: &CandidateGroup| {
        let missing = candidate.events().find(|event| !event.exists());
        let absent = |event| explain::absent(pmus.machine, event, Purpose::Count);
        PlannedGroup {
            events: candidate.events().cloned().collect(),
            pmu: candidate.hw.map(|hw| Arc::clone(&hw.pmu)),
            counters: vec![None; candidate.members.len()],
            coverage: if missing.is_some() { 0.0 } else { 1.0 },
            shortfall: missing.map(|event| explain::as_shortfall(&absent(event))),
        }
    };
    let mut plan = Plan {
        groups: candidates.iter().map(unopposed).collect(),
        reads: reads.iter().map(unopposed).collect(),
        pmus: Vec::new(),
        diagnostics: Vec::new(),
    };
    for hw in pmus.iter() {
        let reads = reads.iter().zip(&mut plan.reads).map(|pair| (pair, true));
        let groups = candidates.iter().zip(&mut plan.groups);
        let groups =
            groups.map(|(candidate, planned)| ((candidate, planned), candidate.is_pinned()));
        let mut on_pmu: Vec<_> = (reads.chain(groups))
            .filter(|((candidate, _), _)| candidate.is_on(hw))
            .map(|((candidate, planned), pinned)| GroupOnPmu::new(candidate, planned, pinned))
            .collect();
        place(hw, &mut on_pmu);
        let crowded = on_pmu.iter().any(|group| group.planned.coverage < 1.0);
        if crowded && !hw.counters_known {
            plan.diagnostics.push(explain::assumed(hw));
        }
        plan.pmus.extend(describe(hw));
    }
    for hw in pmus.iter().filter(|hw| hw.counters_known) {
        let is_short = |(candidate, planned): (&CandidateGroup, &PlannedGroup)| {
            candidate.is_on(hw) && planned.coverage < 1.0
        };
        let mut all = reads
            .iter()
            .zip(&plan.reads)
            .chain(candidates.iter().zip(&plan.groups));
        if reads.iter().any(|read| read.is_on(hw)) && all.any(is_short) {
            return Err(explain::reads_do_not_fit(hw, reads, candidates));
        }
    }
    Ok(plan)
}

/// The PMU with everything that is pinned and finds room, oldest first.
pub(super) fn pinned_schedule(
    hw: &HardwarePmu,
    reads: &[CandidateGroup],
    candidates: &[CandidateGroup],
) -> Schedule {
    let pinned = reads
        .iter()
        .chain(candidates.iter().filter(|candidate| candidate.is_pinned()));
    pinned
        .filter(|candidate| candidate.is_on(hw))
        .fold(hw.held(), |schedule, candidate| {
            schedule.with(&candidate.demands()).unwrap_or(schedule)
        })
}

/// A group that wants the counters of one PMU, and the place for its outcome.
struct GroupOnPmu<'a> {
    candidate: &'a CandidateGroup<'a>,
    demands: Vec<Demand>,
    pinned: bool,
    planned: &'a mut PlannedGroup,
}

impl<'a> GroupOnPmu<'a> {
    fn new(candidate: &'a CandidateGroup, planned: &'a mut PlannedGroup, pinned: bool) -> Self {
        Self {
            candidate,
            demands: candidate.demands(),
            pinned,
            planned,
        }
    }

    fn never_runs(&mut self, why: &Refusal) {
        self.planned.coverage = 0.0;
        self.planned.shortfall = Some(explain::as_shortfall(why));
    }

    fn take_counters(&mut self, assignment: &mut impl Iterator<Item = Option<Counter>>) {
        for (member, counter) in self
            .candidate
            .members
            .iter()
            .zip(&mut self.planned.counters)
        {
            *counter = member.demand.and_then(|_| assignment.next()?);
        }
    }
}

fn place(hw: &HardwarePmu, on_pmu: &mut [GroupOnPmu]) {
    let mut schedule = hw.held();
    let others = schedule.assignment().count();
    let mut pinned: Vec<&mut GroupOnPmu> = Vec::new();
    let mut flexible = Vec::new();
    let mut shut = false;
    for group in on_pmu {
        if let Err(conflict) = group.candidate.validate() {
            group.never_runs(&explain::conflict(hw, group.candidate, conflict));
        } else if !group.pinned {
            flexible.push(group);
        } else if let (false, Ok(fuller)) = (shut, schedule.with(&group.demands)) {
            schedule = fuller;
            shut = group.candidate.is_exclusive();
            pinned.push(group);
        } else {
            let ours: Vec<_> = pinned.iter().map(|group| group.candidate).collect();
            group.never_runs(&explain::starved(hw, group.candidate, &ours));
        }
    }
    let ours: Vec<_> = pinned.iter().map(|group| group.candidate).collect();
    let turns = if shut {
        vec![0; flexible.len()]
    } else {
        turns(&schedule, flexible.iter().map(|group| group.candidate))
    };
    let (count, starved) = (
        turns.len(),
        turns.iter().filter(|&&turns| turns == 0).count(),
    );
    let demands = flexible.iter().flat_map(|group| &group.demands);
    let wanted = demands.fold(Counters::NONE, |all, demand| all | demand.counters);
    let multiplexed = explain::multiplexed(hw, count, starved, wanted);
    // Groups that always run are shown side by side, and the others each in a turn that it leads.
    let mut together = pinned;
    let mut sharing = Vec::new();
    for (group, turns) in flexible.into_iter().zip(turns) {
        if turns == 0 {
            group.never_runs(&explain::starved(hw, group.candidate, &ours));
        } else if turns < count {
            group.planned.coverage = turns as f64 / count as f64;
            group.planned.shortfall = Some(multiplexed.clone());
            sharing.push(group);
        } else {
            schedule = schedule.with(&group.demands).unwrap_or(schedule);
            together.push(group);
        }
    }
    let mut assignment = schedule.assignment().skip(others);
    for group in together {
        group.take_counters(&mut assignment);
    }
    let before = schedule.assignment().count();
    for group in sharing {
        if let Ok(turn) = schedule.with(&group.demands) {
            group.take_counters(&mut turn.assignment().skip(before));
        }
    }
}

/// In how many turns each of the flexible `groups` runs, out of one for each.
pub(super) fn turns<'g>(
    pinned: &Schedule,
    groups: impl Iterator<Item = &'g CandidateGroup<'g>>,
) -> Vec<usize> {
    let needs: Vec<_> = groups
        .map(|group| (group.demands(), group.is_exclusive()))
        .collect();
    let flexible = needs.iter().map(|(demands, exclusive)| FlexibleGroup {
        demands,
        exclusive: *exclusive,
        turns: 0,
    });
    let mut flexible: Vec<_> = flexible.collect();
    rotate(pinned, &mut flexible);
    flexible.iter().map(|group| group.turns).collect()
}

fn describe(hw: &HardwarePmu) -> Option<PlannedPmu> {
    (!matches!(hw.rules, Rules::FreeRunning)).then(|| PlannedPmu {
        pmu: Arc::clone(&hw.pmu),
        core: hw
            .facts()
            .filter(|_| hw.rules_known)
            .map(|facts| facts.name),
        counters: hw.empty.counters(),
        taken: hw.taken(),
    })
}
