//! Repeats a group for each kind of core, or each uncore box, that its members expand to.

use std::sync::Arc;

use super::{Event, Group, Grouping};
use crate::machine::Pmu;

/// `members` holds, for each event of the group, what it expands to.
///
/// A member that does not expand that way joins only the first copy, so that nothing is counted
/// twice, and so that the planner still sees and refuses a group that mixes unrelated PMUs.
pub fn repeat(members: Vec<Vec<Event>>, grouping: Grouping, leader_samples: bool) -> Vec<Group> {
    // Under `:S` the others are only read, so only the leader's expansion calls for copies.
    let deciding = members
        .iter()
        .take(if leader_samples { 1 } else { usize::MAX });
    let mut pmus: Vec<Arc<Pmu>> = Vec::new();
    for event in deciding.filter(|member| member.len() > 1).flatten() {
        let related = pmus.first().is_none_or(|first| first.is_like(&event.pmu));
        if (related || members.len() == 1) && !pmus.contains(&event.pmu) {
            pmus.push(Arc::clone(&event.pmu));
        }
    }
    let mut copies = vec![Vec::new(); pmus.len().max(1)];
    for event in members.into_iter().flatten() {
        let copy = pmus.iter().position(|pmu| *pmu == event.pmu).unwrap_or(0);
        copies[copy].push(event);
    }
    let group = |events| Group {
        events,
        grouping,
        leader_samples,
    };
    copies.into_iter().map(group).collect()
}
