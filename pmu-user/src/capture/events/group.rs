//! One kernel group in one place, whose totals outlive its descriptors.

use pmu_common::accounting::Reading;

use super::outputs::{KnownId, Outputs};
use super::spec::{Binding, GroupSpec, Member};
use crate::capture::open::{Failure, OpenError, Scope, open};
use crate::error::{During, Refusal, Result};
use crate::event::Event;
use crate::sys::PerfEvent;

/// One event in one place, over every time that it was opened there.
#[derive(Debug, Default)]
pub struct OpenEvent {
    pub event: Option<PerfEvent>,
    id: Option<KnownId>,
    /// What its dead events had counted.
    pub carried: Reading,
    /// Why the kernel would not have it at the last try.
    pub refused: Option<OpenError>,
    /// How often it was found in the error state, in which it tells nothing.
    pub failed_reads: u64,
    /// The latest reading of `event`.
    last: Reading,
    carried_lost: u64,
    last_lost: u64,
}

impl OpenEvent {
    /// The total as of the last read. It never falls.
    pub fn total(&self) -> Reading {
        self.carried + self.last
    }

    /// How many of its records the kernel's ring had no room for, as of the last read.
    pub fn lost(&self) -> u64 {
        self.carried_lost + self.last_lost
    }

    fn read(&mut self) {
        match self.event.as_ref().map(PerfEvent::read_with_lost) {
            Some(Ok(Some(read))) => (self.last, self.last_lost) = read,
            Some(_) => self.failed_reads += 1,
            None => {}
        }
    }

    fn close(&mut self) -> Option<PerfEvent> {
        self.carried = self.carried + std::mem::take(&mut self.last);
        self.carried_lost += std::mem::take(&mut self.last_lost);
        self.id = None;
        self.event.take()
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

/// The events of one kernel group in one place.
#[derive(Debug, Default)]
pub struct OpenGroup(Vec<OpenEvent>);

impl OpenGroup {
    pub fn closed(events: usize) -> Self {
        Self((0..events).map(|_| OpenEvent::default()).collect())
    }

    /// In the order of the group's members.
    pub fn iter(&self) -> impl Iterator<Item = &OpenEvent> {
        self.0.iter()
    }

    /// The first that is open.
    pub fn leader(&self) -> Option<&OpenEvent> {
        self.iter().find(|member| member.event.is_some())
    }

    /// Opens and starts `events` as counters, outside any set.
    pub fn count(&mut self, events: &[Event], scope: Scope<'_>) -> Result<(), OpenError> {
        let spec = GroupSpec::counting(events, Binding::Cpus);
        self.open(&spec, scope, false, Start::AtOnce, &Outputs::default())
    }

    /// Opens the group, which must be closed. If it only counts, an event that the PMU does not
    /// take is left out and keeps its refusal. After any other failure the whole group stays closed.
    pub(super) fn open(
        &mut self,
        spec: &GroupSpec,
        scope: Scope<'_>,
        inherit: bool,
        start: Start,
        outputs: &Outputs,
    ) -> Result<(), OpenError> {
        let may_leave_out = |error: &OpenError| {
            spec.only_counts() && matches!(error.failure, Failure::Unsupported | Failure::Invalid)
        };
        let mut opened: Vec<Result<(PerfEvent, _), OpenError>> = Vec::new();
        for member in &spec.members {
            let mut attr = member.attr;
            // A group starts as one, through its leader, once all its members are there.
            attr.set_disabled(1);
            attr.set_enable_on_exec((start == Start::OnExec).into());
            attr.set_inherit(inherit.into());
            let leader = opened.iter().flatten().next().map(|(event, _)| event);
            let event = open(&member.event, &attr, scope, leader);
            match event.and_then(|event| connect(event, member, scope, outputs)) {
                Err(error) if !may_leave_out(&error) => return Err(error),
                outcome => opened.push(outcome),
            }
        }
        for (member, outcome) in self.0.iter_mut().zip(opened) {
            member.refused = outcome.as_ref().err().cloned();
            (member.event, member.id) =
                outcome.map_or((None, None), |(event, id)| (Some(event), id));
        }
        if start == Start::AtOnce {
            // A group that did not start has no time enabled, and so shows as not counted.
            let _ = self.switch(true);
        }
        Ok(())
    }

    /// Starts or stops the group.
    pub(super) fn switch(&self, on: bool) -> Result<()> {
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

    /// The least time that shows a group to have been there for all of a clock's `due` nanoseconds.
    /// Before Linux 6.2, software and hardware events are switched in one after the other.
    pub fn least_of(due: u64) -> u64 {
        (due - due / 20).saturating_sub(1_000_000)
    }

    /// Notes an eviction if the group is far behind `due`, the nanoseconds that it should have been
    /// enabled for. No read fails for one in a child's copy, or in a thread that has ended.
    pub fn check_against(&mut self, due: u64) {
        for member in self.0.iter_mut().filter(|member| member.event.is_some()) {
            member.failed_reads += u64::from(member.total().enabled < Self::least_of(due));
        }
    }

    /// Takes the final values, and gives up each member's descriptor.
    pub fn close(&mut self) -> Vec<Option<PerfEvent>> {
        // The events count no further once the descriptors are dropped, whatever this answers.
        let _ = self.switch(false);
        self.read();
        self.0.iter_mut().map(OpenEvent::close).collect()
    }
}

fn connect(
    event: PerfEvent,
    member: &Member,
    scope: Scope<'_>,
    outputs: &Outputs,
) -> Result<(PerfEvent, Option<KnownId>), OpenError> {
    match outputs.connect(&event, member.role, scope.cpu()) {
        Ok(id) => Ok((event, id)),
        Err(error) => Err(OpenError {
            failure: Failure::Denied,
            refusal: Refusal::new(
                &member.event.name,
                format!("it cannot be connected to its ring: {error}"),
                "try --no-bpf, and see `pmu doctor`",
            ),
        }),
    }
}
