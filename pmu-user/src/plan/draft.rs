//! A group on its way into a plan.

use pmu_common::schedule::{Conflict, Demand, Schedule};

use super::demand::demand;
use super::unit::{Unit, Units};
use crate::event::{Entry, Event};

/// An event, and what it needs if that includes a counter.
#[derive(Clone)]
pub(super) struct Member {
    pub(super) event: Event,
    pub(super) demand: Option<Demand>,
}

/// Events that will be opened together. At most one hardware PMU counts them.
pub(super) struct Draft<'u> {
    pub(super) members: Vec<Member>,
    pub(super) unit: Option<&'u Unit>,
    /// The user did not ask for these to be together, so others may join them.
    pub(super) loose: bool,
}

impl<'u> Draft<'u> {
    pub(super) fn new(units: &'u Units, events: Vec<Event>, loose: bool) -> Self {
        let unit = events.iter().find_map(|event| units.of(event));
        let alone = events.len() == 1;
        let member = |event| Member {
            demand: units
                .of(&event)
                .and_then(|unit| demand(unit, &event, alone)),
            event,
        };
        Self {
            members: events.into_iter().map(member).collect(),
            unit,
            loose,
        }
    }

    pub(super) fn events(&self) -> impl Iterator<Item = &Event> + Clone {
        self.members.iter().map(|member| &member.event)
    }

    /// Where the group stands among what the user typed, and then among the PMUs.
    pub(super) fn position(&self, units: &Units) -> Option<(Entry, Option<usize>)> {
        self.events()
            .map(|event| (event.entry, units.position(event)))
            .min()
    }

    /// The demands of the members that make one.
    pub(super) fn demands(&self) -> Vec<Demand> {
        self.members
            .iter()
            .filter_map(|member| member.demand)
            .collect()
    }

    pub(super) fn is_on(&self, unit: &Unit) -> bool {
        self.unit.is_some_and(|own| std::ptr::eq(own, unit))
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
        self.unit
            .map_or(Ok(()), |unit| unit.empty.validate(&self.demands()))
    }

    /// Whether the group can be opened, and can then run beside what is on `board`.
    pub(super) fn runs_on(&self, board: &Schedule) -> bool {
        self.validate().is_ok() && board.with(&self.demands()).is_ok()
    }
}
