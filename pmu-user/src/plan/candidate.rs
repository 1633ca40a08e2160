//! A group before it is scheduled, with what each of its events needs.

use pmu_common::schedule::{Conflict, Demand, Schedule};

use super::demand::demand;
use super::hardware::{HardwarePmu, HardwarePmus};
use crate::event::{Event, ListIndex};

/// An event, and what it needs if that includes a counter.
#[derive(Clone)]
pub(super) struct EventDemand {
    pub(super) event: Event,
    pub(super) demand: Option<Demand>,
}

/// Events that will be opened together. At most one hardware PMU counts them.
#[derive(Clone)]
pub(super) struct CandidateGroup<'u> {
    pub(super) members: Vec<EventDemand>,
    pub(super) hw: Option<&'u HardwarePmu>,
    /// The user did not ask for these to be together, so others may join them.
    pub(super) loose: bool,
}

impl<'u> CandidateGroup<'u> {
    pub(super) fn new(pmus: &'u HardwarePmus, events: Vec<Event>, loose: bool) -> Self {
        let hw = events.iter().find_map(|event| pmus.of(event));
        let alone = events.len() == 1;
        let member = |event| EventDemand {
            demand: pmus.of(&event).and_then(|hw| demand(hw, &event, alone)),
            event,
        };
        Self {
            members: events.into_iter().map(member).collect(),
            hw,
            loose,
        }
    }

    pub(super) fn events(&self) -> impl Iterator<Item = &Event> + Clone {
        self.members.iter().map(|member| &member.event)
    }

    /// Where the group stands among what the user typed, and then among the PMUs.
    pub(super) fn position(&self, pmus: &HardwarePmus) -> Option<(ListIndex, Option<usize>)> {
        self.events()
            .map(|event| (event.entry, pmus.position(event)))
            .min()
    }

    /// The demands of the members that make one.
    pub(super) fn demands(&self) -> Vec<Demand> {
        self.members
            .iter()
            .filter_map(|member| member.demand)
            .collect()
    }

    pub(super) fn is_on(&self, hw: &HardwarePmu) -> bool {
        self.hw.is_some_and(|own| std::ptr::eq(own, hw))
    }

    pub(super) fn is_pinned(&self) -> bool {
        self.events()
            .next()
            .is_some_and(|leader| leader.modifiers.pinned)
    }

    pub(super) fn is_exclusive(&self) -> bool {
        self.events()
            .next()
            .is_some_and(|leader| leader.modifiers.exclusive)
    }

    /// Whether the kernel would let the group be opened.
    pub(super) fn validate(&self) -> Result<(), Conflict> {
        self.hw
            .map_or(Ok(()), |hw| hw.empty.validate(&self.demands()))
    }

    /// Whether the group can be opened, and can then run beside what is on `schedule`.
    pub(super) fn runs_on(&self, schedule: &Schedule) -> bool {
        self.validate().is_ok() && schedule.with(&self.demands()).is_ok()
    }
}
