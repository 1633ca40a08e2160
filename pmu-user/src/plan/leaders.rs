//! The leaders that some Intel events cannot do without.

use std::collections::HashMap;

use super::demand::{SLOTS, code, metric_index};
use super::hardware::HardwarePmus;
use super::request::Purpose;
use crate::event::{Encoding, Event, ListIndex, Modifiers};

const MEM_LOADS: u16 = 0x01cd;
pub const MEM_LOADS_AUX: u16 = 0x8203;

/// Adds leaders to groups. An added event comes after all that the user typed.
pub(super) struct RequiredLeaders<'u> {
    pmus: &'u HardwarePmus<'u>,
    purpose: Purpose,
    first_entry: usize,
    entries: HashMap<u16, ListIndex>,
}

impl<'u> RequiredLeaders<'u> {
    pub(super) fn new(pmus: &'u HardwarePmus, purpose: Purpose, typed: usize) -> Self {
        Self {
            pmus,
            purpose,
            first_entry: typed,
            entries: HashMap::new(),
        }
    }

    pub(super) fn is_metric(&self, event: &Event) -> bool {
        let facts = self.pmus.of(event).and_then(|hw| hw.facts());
        facts.is_some_and(|facts| metric_index(facts, event).is_some())
    }

    pub(super) fn is_slots(&self, event: &Event) -> bool {
        self.has_code(event, SLOTS)
    }

    fn has_code(&self, event: &Event, wanted: u16) -> bool {
        let facts = self.pmus.of(event).and_then(|hw| hw.facts());
        facts.is_some_and(|facts| code(facts, event) == wanted)
    }

    fn needs_aux(&self, event: &Event) -> bool {
        let facts = self.pmus.of(event).and_then(|hw| hw.facts());
        self.purpose == Purpose::Sample
            && facts.is_some_and(|facts| facts.loads_need_aux)
            && self.has_code(event, MEM_LOADS)
    }

    /// Puts `slots` at the head of topdown metrics, and `mem-loads-aux` at the head of sampled
    /// loads. One that the group already has is moved there.
    pub(super) fn lead(&mut self, events: &mut Vec<Event>) {
        let metric = events.iter().find(|event| self.is_metric(event));
        let loads = events.iter().find(|event| self.needs_aux(event));
        let (name, code, follower) = match (metric, loads) {
            (Some(metric), _) => ("slots", SLOTS, metric),
            (None, Some(loads)) => ("mem-loads-aux", MEM_LOADS_AUX, loads),
            (None, None) => return,
        };
        let mut leader = match events.iter().position(|event| self.has_code(event, code)) {
            Some(at) => events.remove(at),
            None => self.new_leader(name, code, follower),
        };
        // Only a leader can be pinned or exclusive.
        if let Some(former) = events.first_mut() {
            leader.modifiers.pinned |= std::mem::take(&mut former.modifiers.pinned);
            leader.modifiers.exclusive |= std::mem::take(&mut former.modifiers.exclusive);
        }
        events.insert(0, leader);
    }

    fn new_leader(&mut self, name: &str, code: u16, follower: &Event) -> Event {
        let next = ListIndex(self.first_entry + self.entries.len());
        let encoding = Encoding {
            type_id: follower.encoding.type_id,
            config: code.into(),
            ..Encoding::default()
        };
        Event {
            entry: *self.entries.entry(code).or_insert(next),
            modifiers: Modifiers {
                precise: 0,
                most_precise: false,
                ..follower.modifiers
            },
            rate: follower.rate,
            ..Event::new(name, &follower.pmu, encoding)
        }
    }
}
