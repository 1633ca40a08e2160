//! What is to be planned.

use crate::event::{Event, Group};

/// What the events are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Count,
    Sample,
}

/// What is to be scheduled.
#[derive(Clone, Debug)]
pub struct Request {
    pub purpose: Purpose,
    pub groups: Vec<Group>,
    /// The `--read` counters. Each is pinned on every CPU, so all must fit beside `groups`.
    pub reads: Vec<Event>,
}

impl Request {
    /// Counts `groups`.
    pub fn counting(groups: Vec<Group>) -> Self {
        Self {
            purpose: Purpose::Count,
            groups,
            reads: Vec::new(),
        }
    }

    /// Samples `groups` and reads `reads`, whose entries are renumbered to follow theirs.
    /// In `{a,b,c}:S` only `a` samples, and `b` and `c` are read too.
    pub fn sampling(groups: Vec<Group>, reads: Vec<Group>) -> Self {
        let mut request = Self {
            purpose: Purpose::Sample,
            groups,
            reads: Vec::new(),
        };
        let typed = request.entries();
        for group in request
            .groups
            .iter_mut()
            .filter(|group| group.leader_samples)
        {
            request
                .reads
                .extend(group.events.split_off(group.events.len().min(1)));
        }
        for mut event in reads.into_iter().flat_map(|group| group.events) {
            event.entry.0 += typed;
            request.reads.push(event);
        }
        // A group's `p` is meant for its sampler: x86 refuses it on an event that only counts.
        for Event { modifiers, .. } in &mut request.reads {
            modifiers.clear_precise();
        }
        request
    }

    /// How many events the user typed.
    pub(super) fn entries(&self) -> usize {
        self.events()
            .map(|event| event.entry.0 + 1)
            .max()
            .unwrap_or(0)
    }

    /// Every event, to be changed.
    pub fn events_mut(&mut self) -> impl Iterator<Item = &mut Event> {
        let grouped = self.groups.iter_mut().flat_map(|group| &mut group.events);
        grouped.chain(&mut self.reads)
    }

    /// The events of the groups, then the reads.
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        let grouped = self.groups.iter().flat_map(|group| &group.events);
        grouped.chain(&self.reads)
    }
}
