//! Makes the user's groups acceptable to the kernel, or refuses them.

use pmu_common::schedule::Counters;

use super::candidate::CandidateGroup;
use super::explain;
use super::hardware::HardwarePmus;
use super::leaders::RequiredLeaders;
use super::request::{Purpose, Request};
use crate::diagnostic::Diagnostic;
use crate::error::Refusal;
use crate::event::{Event, Group, Grouping, Rate};
use crate::machine::PmuKind;

/// A request whose every group can be opened.
pub(super) struct Arranged<'u> {
    pub(super) candidates: Vec<CandidateGroup<'u>>,
    pub(super) reads: Vec<CandidateGroup<'u>>,
    pub(super) diagnostics: Vec<Diagnostic>,
}

pub(super) fn arrange<'u>(
    pmus: &'u HardwarePmus,
    request: Request,
) -> Result<Arranged<'u>, Refusal> {
    let mut arranger = Arranger {
        pmus,
        purpose: request.purpose,
        leaders: RequiredLeaders::new(pmus, request.purpose, request.entries()),
        loose: Vec::new(),
        candidates: Vec::new(),
        diagnostics: Vec::new(),
    };
    for group in request.groups {
        arranger.group(group)?;
    }
    arranger.loose_events()?;
    let reads = request.reads.into_iter().map(|event| arranger.read(event));
    let reads = reads.collect::<Result<_, _>>()?;
    let mut candidates = arranger.candidates;
    candidates.sort_by_cached_key(|candidate| candidate.position(pmus));
    Ok(Arranged {
        candidates,
        reads,
        diagnostics: arranger.diagnostics,
    })
}

struct Arranger<'u> {
    pmus: &'u HardwarePmus<'u>,
    purpose: Purpose,
    leaders: RequiredLeaders<'u>,
    /// Events that stand alone so far.
    loose: Vec<Event>,
    candidates: Vec<CandidateGroup<'u>>,
    diagnostics: Vec<Diagnostic>,
}

impl<'u> Arranger<'u> {
    fn group(&mut self, group: Group) -> Result<(), Refusal> {
        // A group of one kind of core stands still on the others, and so would its software events.
        let on_one_kind = self.pmus.machine.is_hybrid()
            && group
                .events
                .iter()
                .any(|event| event.pmu.kind == PmuKind::Core && event.exists())
            && group
                .events
                .iter()
                .all(|event| event.rate != Some(Rate::Period(0)));

        // An event that does not exist would take its whole group down with it.
        let is_loose = |event: &Event| {
            group.grouping == Grouping::Loose
                || !event.exists()
                || (on_one_kind && !event.pmu.kind.has_counters())
        };
        let (loose, events): (Vec<_>, Vec<_>) = group.events.into_iter().partition(is_loose);
        self.loose.extend(loose);
        if events.is_empty() {
            return Ok(());
        }
        let whole = self.whole(events.clone(), false);
        let starves = |candidate: &CandidateGroup| {
            candidate
                .hw
                .is_some_and(|hw| !candidate.runs_on(&hw.held()))
        };
        if group.grouping == Grouping::Weak && whole.as_ref().map_or(true, starves) {
            self.diagnostics.push(explain::split(&events));
            self.loose.extend(events);
        } else {
            let candidate = whole?;
            self.diagnostics.extend(not_alone(&candidate));
            self.candidates.push(candidate);
        }
        Ok(())
    }

    /// Each stands alone, except that topdown metrics gather behind `slots`.
    fn loose_events(&mut self) -> Result<(), Refusal> {
        let mut topdown: Vec<Vec<Event>> = Vec::new();
        for event in std::mem::take(&mut self.loose) {
            if self.purpose == Purpose::Count
                && (self.leaders.is_metric(&event) || self.leaders.is_slots(&event))
            {
                let joins = |other: &Event| {
                    (&other.pmu, other.modifiers) == (&event.pmu, event.modifiers)
                        && other.encoding != event.encoding
                        && !other.modifiers.pinned
                        && !other.modifiers.exclusive
                };
                match topdown.iter_mut().find(|group| group.iter().all(joins)) {
                    Some(group) => group.push(event),
                    None => topdown.push(vec![event]),
                }
            } else {
                let candidate = self.whole(vec![event], true)?;
                self.candidates.push(candidate);
            }
        }
        for events in topdown {
            let candidate = self.whole(events, true)?;
            self.candidates.push(candidate);
        }
        Ok(())
    }

    /// `events` as one group, if the kernel would open it.
    fn whole(
        &mut self,
        mut events: Vec<Event>,
        loose: bool,
    ) -> Result<CandidateGroup<'u>, Refusal> {
        if self.purpose == Purpose::Sample {
            events.iter().try_for_each(|event| self.can_sample(event))?;
        }
        let mut hardware = events
            .iter()
            .filter_map(|event| Some((event, self.pmus.of(event)?)));
        if let Some(first) = hardware.next()
            && let Some(other) = hardware.find(|(_, hw)| hw.pmu != first.1.pmu)
        {
            return Err(explain::two_pmus(first, other));
        }
        self.leaders.lead(&mut events);
        let candidate = CandidateGroup::new(self.pmus, events, loose);
        // A count that was not asked for in a group is reported as absent, and the others go on.
        let lenient = loose && self.purpose == Purpose::Count;
        match (candidate.hw, candidate.validate()) {
            (Some(hw), Err(conflict)) if hw.counters_known && !lenient => {
                Err(explain::conflict(hw, &candidate, conflict))
            }
            _ => Ok(candidate),
        }
    }

    fn can_sample(&self, event: &Event) -> Result<(), Refusal> {
        if !event.exists() {
            Err(explain::absent(self.pmus.machine, event, Purpose::Sample))
        } else if event.pmu.only_counts() {
            Err(explain::only_counts(event))
        } else if self.leaders.is_metric(event) {
            Err(explain::metric_sampled(event))
        } else if event.timing.is_some() {
            Err(explain::timing_sampled(event))
        } else {
            Ok(())
        }
    }

    fn read(&self, event: Event) -> Result<CandidateGroup<'u>, Refusal> {
        if !event.pmu.only_counts() {
            self.can_sample(&event)?;
        }
        Ok(CandidateGroup::new(self.pmus, vec![event], false))
    }
}

/// The kernel lets a `TakenAlone` event have company, against Intel's advice.
fn not_alone(candidate: &CandidateGroup) -> Option<Diagnostic> {
    let alone = candidate
        .events()
        .find(|event| event.constraint.taken_alone)?;
    let demands = candidate.demands();
    let general = demands
        .iter()
        .filter(|demand| demand.counters.without(Counters::ANY_GENERAL).is_empty());
    (general.count() > 1).then(|| explain::not_alone(alone))
}
