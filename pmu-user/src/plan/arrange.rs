//! Makes the user's groups acceptable to the kernel, or refuses them.

use pmu_common::schedule::Counters;

use super::draft::Draft;
use super::helpers::Helpers;
use super::unit::Units;
use super::{Purpose, Request, explain};
use crate::error::Refusal;
use crate::event::{Event, Group, Grouping};

/// A request whose every group can be opened.
pub(super) struct Arranged<'u> {
    pub(super) drafts: Vec<Draft<'u>>,
    pub(super) reads: Vec<Draft<'u>>,
    pub(super) warnings: Vec<String>,
}

pub(super) fn arrange<'u>(units: &'u Units, request: Request) -> Result<Arranged<'u>, Refusal> {
    let mut arranger = Arranger {
        units,
        purpose: request.purpose,
        helpers: Helpers::new(units, request.purpose, request.entries()),
        loose: Vec::new(),
        drafts: Vec::new(),
        warnings: Vec::new(),
    };
    for group in request.groups {
        arranger.group(group)?;
    }
    arranger.loose_events()?;
    let reads = request.reads.into_iter().map(|event| arranger.read(event));
    let reads = reads.collect::<Result<_, _>>()?;
    let mut drafts = arranger.drafts;
    drafts.sort_by_cached_key(|draft| draft.position(units));
    Ok(Arranged {
        drafts,
        reads,
        warnings: arranger.warnings,
    })
}

struct Arranger<'u> {
    units: &'u Units<'u>,
    purpose: Purpose,
    helpers: Helpers<'u>,
    /// Events that stand alone so far.
    loose: Vec<Event>,
    drafts: Vec<Draft<'u>>,
    warnings: Vec<String>,
}

impl<'u> Arranger<'u> {
    fn group(&mut self, group: Group) -> Result<(), Refusal> {
        // An event that has no PMU would take its whole group down with it.
        let is_loose = |event: &Event| group.grouping == Grouping::Loose || event.pmu.is_missing();
        let (loose, events): (Vec<_>, Vec<_>) = group.events.into_iter().partition(is_loose);
        self.loose.extend(loose);
        if events.is_empty() {
            return Ok(());
        }
        let whole = self.whole(events.clone(), false);
        let starves = |draft: &Draft| draft.unit.is_some_and(|unit| !draft.runs_on(&unit.held()));
        if group.grouping == Grouping::Weak && whole.as_ref().map_or(true, starves) {
            self.warnings.push(explain::split(&events));
            self.loose.extend(events);
        } else {
            let draft = whole?;
            self.warnings.extend(not_alone(&draft));
            self.drafts.push(draft);
        }
        Ok(())
    }

    /// Each stands alone, except that topdown metrics gather behind `slots`.
    fn loose_events(&mut self) -> Result<(), Refusal> {
        let mut topdown: Vec<Vec<Event>> = Vec::new();
        for event in std::mem::take(&mut self.loose) {
            if self.purpose == Purpose::Count
                && (self.helpers.is_metric(&event) || self.helpers.is_slots(&event))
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
                let draft = self.whole(vec![event], true)?;
                self.drafts.push(draft);
            }
        }
        for events in topdown {
            let draft = self.whole(events, true)?;
            self.drafts.push(draft);
        }
        Ok(())
    }

    /// `events` as one group, if the kernel would open it.
    fn whole(&mut self, mut events: Vec<Event>, loose: bool) -> Result<Draft<'u>, Refusal> {
        if self.purpose == Purpose::Sample {
            events.iter().try_for_each(|event| self.can_sample(event))?;
        }
        let mut hardware = events
            .iter()
            .filter_map(|event| Some((event, self.units.of(event)?)));
        if let Some(first) = hardware.next()
            && let Some(other) = hardware.find(|(_, unit)| unit.pmu != first.1.pmu)
        {
            return Err(explain::two_pmus(first, other));
        }
        self.helpers.lead(&mut events);
        let draft = Draft::new(self.units, events, loose);
        // A count that was not asked for in a group is reported as absent, and the others go on.
        let lenient = loose && self.purpose == Purpose::Count;
        match (draft.unit, draft.validate()) {
            (Some(unit), Err(conflict)) if unit.sized && !lenient => {
                Err(explain::conflict(unit, &draft, conflict))
            }
            _ => Ok(draft),
        }
    }

    fn can_sample(&self, event: &Event) -> Result<(), Refusal> {
        if event.pmu.is_missing() {
            Err(explain::no_pmu(self.units.machine, event, Purpose::Sample))
        } else if event.pmu.only_counts() {
            Err(explain::only_counts(event))
        } else if self.helpers.is_metric(event) {
            Err(explain::metric_sampled(event))
        } else if event.timing.is_some() {
            Err(explain::timing_sampled(event))
        } else {
            Ok(())
        }
    }

    fn read(&self, event: Event) -> Result<Draft<'u>, Refusal> {
        if !event.pmu.only_counts() {
            self.can_sample(&event)?;
        }
        Ok(Draft::new(self.units, vec![event], false))
    }
}

/// The kernel lets a `TakenAlone` event have company, against Intel's advice.
fn not_alone(draft: &Draft) -> Option<String> {
    let alone = draft.events().find(|event| event.constraint.taken_alone)?;
    let demands = draft.demands();
    let general = demands
        .iter()
        .filter(|demand| demand.counters.without(Counters::ANY_GENERAL).is_empty());
    (general.count() > 1).then(|| explain::not_alone(alone))
}
