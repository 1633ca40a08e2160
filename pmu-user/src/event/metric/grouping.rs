//! Puts each metric's events in one group for each PMU, so that they count at the same times.

use std::cmp::Reverse;
use std::rc::Rc;

use super::formula::{Formula, Metric};
use super::library::Library;
use super::resolve::Choice;
use crate::event::group::repeat;
use crate::event::{Entry, Event, Group, Grouping};

/// The metrics that were asked for, and the groups that count their events.
pub(super) struct Selection {
    pub metrics: Vec<Metric>,
    pub groups: Vec<Group>,
}

/// An event as text, and on each PMU that counts it.
type NamedEvent = (String, Rc<[Event]>);

/// Events of the same PMUs that are opened together.
struct InputGroup {
    members: Vec<(NamedEvent, Entry)>,
}

struct InputGroups {
    all: Vec<InputGroup>,
    next: Entry,
}

pub(super) fn select(library: &Library, choices: Vec<Choice>, first: Entry) -> Selection {
    let member = |name: &String| Some((name.clone(), library.event(name).ok()?));
    let needs: Vec<Vec<NamedEvent>> = (choices.iter())
        .map(|choice| choice.resolved.iter().flat_map(|resolved| &resolved.events))
        .map(|names| names.filter_map(member).collect())
        .collect();
    let mut groups = InputGroups {
        all: Vec::new(),
        next: first,
    };
    // The largest first, so that the others can share their groups.
    let mut by_size: Vec<_> = needs.iter().collect();
    by_size.sort_by_key(|members| Reverse(members.len()));
    for members in by_size {
        groups.entries(members);
    }
    let metrics = choices
        .into_iter()
        .zip(&needs)
        .map(|(choice, members)| Metric {
            name: choice.definition.name.clone(),
            unit: choice.definition.unit.clone(),
            formula: choice.resolved.map(|resolved| Formula {
                tree: resolved.formula,
                scale: choice.definition.scale,
                inputs: groups
                    .entries(members)
                    .into_iter()
                    .zip(resolved.events)
                    .collect(),
            }),
        });
    Selection {
        metrics: metrics.collect(),
        groups: groups
            .all
            .into_iter()
            .flat_map(InputGroup::groups)
            .collect(),
    }
}

fn same_pmus((_, a): &NamedEvent, (_, b): &NamedEvent) -> bool {
    a.iter()
        .map(|event| &event.pmu)
        .eq(b.iter().map(|event| &event.pmu))
}

impl InputGroups {
    /// The entry of each of a metric's events. They are added unless a group has them all.
    fn entries(&mut self, members: &[NamedEvent]) -> Vec<Entry> {
        let mut entry = |member: &NamedEvent| {
            let peers: Vec<_> = members
                .iter()
                .filter(|peer| same_pmus(peer, member))
                .collect();
            let position = self.all.iter().position(|group| group.takes(&peers));
            let position = position.unwrap_or_else(|| {
                self.all.push(InputGroup {
                    members: Vec::new(),
                });
                self.all.len() - 1
            });
            let group = &mut self.all[position];
            for peer in peers {
                if group.entry(peer).is_none() {
                    group.members.push((peer.clone(), self.next));
                    self.next.0 += 1;
                }
            }
            group.entry(member).unwrap_or_default()
        };
        members.iter().map(&mut entry).collect()
    }
}

impl InputGroup {
    fn entry(&self, (_, events): &NamedEvent) -> Option<Entry> {
        let same = |(a, b): (&Event, &Event)| {
            (&a.pmu, a.encoding, a.modifiers, &a.unit) == (&b.pmu, b.encoding, b.modifiers, &b.unit)
        };
        let found = (self.members.iter()).find(|((_, own), _)| own.iter().zip(&**events).all(same));
        found.map(|(_, entry)| *entry)
    }

    /// Events that need no counter never take turns, so all metrics share one group of them.
    fn takes(&self, peers: &[&NamedEvent]) -> bool {
        let (Some((own, _)), Some(peer)) = (self.members.first(), peers.first()) else {
            return false;
        };
        let free = |event: &Event| !event.pmu.kind.has_counters();
        same_pmus(own, peer)
            && (own.1.iter().all(free) || peers.iter().all(|peer| self.entry(peer).is_some()))
    }

    fn groups(mut self) -> Vec<Group> {
        // Intel's topdown events must follow `slots`, which leads.
        let rank = |name: &str| {
            (
                !name.trim_end_matches('/').ends_with("slots"),
                !name.contains("topdown-"),
            )
        };
        self.members
            .sort_by_key(|((name, _), _)| rank(&name.to_ascii_lowercase()));
        let members = self.members.iter().map(|((_, events), entry)| {
            let numbered = |event: &Event| Event {
                entry: *entry,
                ..event.clone()
            };
            events.iter().map(numbered).collect()
        });
        repeat(members.collect(), Grouping::Weak, false)
    }
}
