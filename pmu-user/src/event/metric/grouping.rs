//! Puts each metric's events in one group for each PMU, so that they count at the same times.
//! Metrics share a group, and the events that they have in common, as far as it has room.

use std::cmp::Reverse;
use std::rc::Rc;

use super::catalog::MetricCatalog;
use super::formula::{Formula, Metric};
use super::resolve::Choice;
use crate::event::group::repeat;
use crate::event::{Event, Group, Grouping, ListIndex};
use crate::machine::PmuKind;

/// The metrics that were asked for, and the groups that count their events.
pub(super) struct Selection {
    pub metrics: Vec<Metric>,
    pub groups: Vec<Group>,
}

/// An event as text, and on each PMU that counts it.
type NamedEvent = (String, Rc<[Event]>);

/// Tells whether each of some groups would run, were it alone on its PMU.
pub type Fits<'a> = &'a dyn Fn(Vec<Group>) -> bool;

/// How many groups a metric's events are tried in before they get one of their own.
const MOST_TRIES: usize = 8;

/// Events of the same PMUs that are opened together.
#[derive(Clone, Default)]
struct InputGroup {
    members: Vec<(NamedEvent, ListIndex)>,
    /// It holds the events of metrics that no group can hold. The planner will split it.
    too_large: bool,
}

struct InputGroups<'a> {
    all: Vec<InputGroup>,
    next: ListIndex,
    fits: Fits<'a>,
}

pub(super) fn select(
    known_metrics: &MetricCatalog,
    choices: Vec<Choice>,
    first: ListIndex,
    fits: Fits,
) -> Selection {
    let member = |name: &String| Some((name.clone(), known_metrics.event(name).ok()?));
    let needs: Vec<Vec<NamedEvent>> = (choices.iter())
        .map(|choice| choice.resolved.iter().flat_map(|resolved| &resolved.events))
        .map(|names| names.filter_map(member).collect())
        .collect();
    let mut groups = InputGroups {
        all: Vec::new(),
        next: first,
        fits,
    };
    // The largest first, so that the others can share their groups.
    let mut by_size = Vec::from_iter(0..needs.len());
    by_size.sort_by_key(|&at| Reverse(needs[at].len()));
    let mut entries = vec![Vec::new(); needs.len()];
    for at in by_size {
        entries[at] = groups.entries(&needs[at]);
    }
    let metrics = choices
        .into_iter()
        .zip(entries)
        .map(|(choice, entries)| Metric {
            name: choice.definition.name.clone(),
            unit: choice.definition.unit.clone(),
            formula: choice.resolved.map(|resolved| Formula {
                tree: resolved.formula,
                scale: choice.definition.scale,
                inputs: entries.into_iter().zip(resolved.events).collect(),
            }),
        });
    let opened = |group: InputGroup| group.groups(Grouping::Weak);
    Selection {
        metrics: metrics.collect(),
        groups: groups.all.into_iter().flat_map(opened).collect(),
    }
}

fn same_pmus((_, a): &NamedEvent, (_, b): &NamedEvent) -> bool {
    a.iter()
        .map(|event| &event.pmu)
        .eq(b.iter().map(|event| &event.pmu))
}

impl InputGroups<'_> {
    /// The entry of each of a metric's events. Those of the same PMUs go in one group.
    fn entries(&mut self, members: &[NamedEvent]) -> Vec<ListIndex> {
        let mut entries = vec![None; members.len()];
        while let Some(first) = entries.iter().position(Option::is_none) {
            let peers = Vec::from_iter(
                members
                    .iter()
                    .filter(|peer| same_pmus(peer, &members[first])),
            );
            let position = self.group_for(&peers);
            let group = &mut self.all[position];
            group.add(&peers, &mut self.next);
            for (entry, member) in entries.iter_mut().zip(members) {
                if same_pmus(member, &members[first]) {
                    *entry = Some(group.entry(member).unwrap_or_default());
                }
            }
        }
        entries.into_iter().flatten().collect()
    }

    /// The group that lacks the fewest of `peers` and has room for those, or else a new one.
    fn group_for(&mut self, peers: &[&NamedEvent]) -> usize {
        let kind = peers[0].1.first().map(|event| event.pmu.kind);
        let has_room = |group: &InputGroup| {
            let mut fuller = group.clone();
            fuller.add(peers, &mut ListIndex(self.next.0));
            (self.fits)(fuller.groups(Grouping::Strict))
        };
        // Only a core's rules are known well enough to fill its groups up.
        let on_core = kind == Some(PmuKind::Core);
        let too_large = on_core && !has_room(&InputGroup::default());
        let lacks = |group: &InputGroup| {
            peers
                .iter()
                .filter(|peer| group.entry(peer).is_none())
                .count()
        };
        let takes = |group: &InputGroup| {
            let mut all = group
                .members
                .iter()
                .map(|(own, _)| own)
                .chain(peers.iter().copied());
            let taken_alone =
                all.any(|(_, events)| events.iter().any(|event| event.constraint.taken_alone));
            too_large
                || lacks(group) == 0
                || !kind.is_some_and(PmuKind::has_counters)
                || (on_core && !taken_alone && has_room(group))
        };
        let is_alike = |group: &InputGroup| {
            group.too_large == too_large
                && group
                    .members
                    .iter()
                    .all(|(own, _)| same_pmus(own, peers[0]))
        };
        let mut alike = Vec::from_iter((0..self.all.len()).filter(|&at| is_alike(&self.all[at])));
        alike.sort_by_cached_key(|&at| (lacks(&self.all[at]), self.all[at].members.len()));
        let found = alike
            .into_iter()
            .take(MOST_TRIES)
            .find(|&at| takes(&self.all[at]));
        found.unwrap_or_else(|| {
            self.all.push(InputGroup {
                members: Vec::new(),
                too_large,
            });
            self.all.len() - 1
        })
    }
}

impl InputGroup {
    fn entry(&self, (_, events): &NamedEvent) -> Option<ListIndex> {
        let same = |(a, b): (&Event, &Event)| {
            (&a.pmu, a.encoding, a.modifiers, &a.unit) == (&b.pmu, b.encoding, b.modifiers, &b.unit)
        };
        let found = (self.members.iter()).find(|((_, own), _)| own.iter().zip(&**events).all(same));
        found.map(|(_, entry)| *entry)
    }

    fn add(&mut self, peers: &[&NamedEvent], next: &mut ListIndex) {
        for &peer in peers {
            if self.entry(peer).is_none() {
                self.members.push((peer.clone(), *next));
                next.0 += 1;
            }
        }
    }

    fn groups(self, grouping: Grouping) -> Vec<Group> {
        let members = self.members.iter().map(|((_, events), entry)| {
            let numbered = |event: &Event| Event {
                entry: *entry,
                ..event.clone()
            };
            events.iter().map(numbered).collect()
        });
        repeat(members.collect(), grouping, false)
    }
}
