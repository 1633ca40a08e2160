//! Counting events whose totals outlive their descriptors.

use pmu_common::accounting::Reading;

use super::open::{Failure, OpenError, Scope, counting_attr, open};
use crate::error::{During, Result};
use crate::event::Event;
use crate::sys::PerfEvent;

/// One event in one place, over every time that it was opened there.
#[derive(Debug, Default)]
pub struct OpenEvent {
    pub event: Option<PerfEvent>,
    /// What its dead events had counted.
    pub carried: Reading,
    /// Why the kernel would not have it at the last try.
    pub refused: Option<OpenError>,
    /// How often it was found in the error state, in which it tells nothing.
    pub failed_reads: u64,
    /// The latest reading of `event`.
    last: Reading,
}

impl OpenEvent {
    /// The total as of the last read. It never falls.
    pub fn total(&self) -> Reading {
        self.carried + self.last
    }

    fn read(&mut self) {
        match self.event.as_ref().map(PerfEvent::read) {
            Some(Ok(Some(reading))) => self.last = reading,
            Some(_) => self.failed_reads += 1,
            None => {}
        }
    }
}

/// When a group begins to count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    OnEnable,
    OnExec,
    AtOnce,
}

/// The meters of one kernel group in one place.
#[derive(Debug, Default)]
pub struct OpenGroup(Vec<OpenEvent>);

impl OpenGroup {
    pub fn closed(events: usize) -> Self {
        Self(
            std::iter::repeat_with(OpenEvent::default)
                .take(events)
                .collect(),
        )
    }

    /// In the order of the group's events.
    pub fn iter(&self) -> impl Iterator<Item = &OpenEvent> {
        self.0.iter()
    }

    /// The first that is open.
    pub fn leader(&self) -> Option<&OpenEvent> {
        self.iter().find(|meter| meter.event.is_some())
    }

    /// Opens the group, which must be closed. An event that the PMU does not take is left out and
    /// keeps its refusal. After any other failure the whole group stays closed.
    pub fn open(
        &mut self,
        events: &[Event],
        scope: Scope<'_>,
        inherit: bool,
        start: Start,
    ) -> Result<(), OpenError> {
        let mut opened: Vec<Result<PerfEvent, OpenError>> = Vec::new();
        for event in events {
            let mut attr = counting_attr(event);
            // A group starts as one, through its leader, once all its members are there.
            attr.set_disabled(1);
            attr.set_enable_on_exec((start == Start::OnExec).into());
            attr.set_inherit(inherit.into());
            match open(event, &attr, scope, opened.iter().flatten().next()) {
                Err(error) if !matches!(error.failure, Failure::Unsupported | Failure::Invalid) => {
                    return Err(error);
                }
                outcome => opened.push(outcome),
            }
        }
        for (meter, outcome) in self.0.iter_mut().zip(opened) {
            meter.refused = outcome.as_ref().err().cloned();
            meter.event = outcome.ok();
        }
        if start == Start::AtOnce {
            // A group that did not start has no time enabled, and so shows as not counted.
            let _ = self.switch(true);
        }
        Ok(())
    }

    /// Starts or stops the group.
    pub fn switch(&self, on: bool) -> Result<()> {
        match self.leader().and_then(|leader| leader.event.as_ref()) {
            Some(leader) if on => leader.enable().during("start a group of events"),
            Some(leader) => leader.disable().during("stop a group of events"),
            None => Ok(()),
        }
    }

    /// Reads each member on its own descriptor: an offline takes groups apart.
    pub fn read(&mut self) {
        self.0.iter_mut().for_each(OpenEvent::read);
    }

    /// Notes an eviction if the group is far behind `due`, the nanoseconds that it should have been
    /// enabled for. No read fails for one in a child's copy, or in a thread that has ended.
    pub fn check_against(&mut self, due: u64) {
        // Before Linux 6.2, software and hardware events are switched in one after the other.
        let least = (due - due / 20).saturating_sub(1_000_000);
        for meter in self.0.iter_mut().filter(|meter| meter.event.is_some()) {
            meter.failed_reads += u64::from(meter.total().enabled < least);
        }
    }

    /// Takes the final values, and gives up the descriptors.
    pub fn close(&mut self) -> Vec<PerfEvent> {
        // The events count no further once the descriptors are dropped, whatever this answers.
        let _ = self.switch(false);
        self.read();
        let close = |meter: &mut OpenEvent| {
            meter.carried = meter.carried + std::mem::take(&mut meter.last);
            meter.event.take()
        };
        self.0.iter_mut().filter_map(close).collect()
    }
}
