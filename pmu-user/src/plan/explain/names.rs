//! Events and counters as messages name them.

use pmu_common::schedule::Counters;

use crate::event::Event;

/// The names of some events, cut short so that a long list stays readable.
pub fn names<'e>(events: impl IntoIterator<Item = &'e Event>) -> String {
    const SHOWN: usize = 8;
    let names: Vec<_> = events
        .into_iter()
        .map(|event| event.name.as_str())
        .collect();
    match names.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(","), rest.len()),
        _ => names.join(","),
    }
}

/// An event's name, or a group's in braces.
pub fn group_name<'e>(events: impl IntoIterator<Item = &'e Event>) -> String {
    let events: Vec<_> = events.into_iter().collect();
    match events[..] {
        [only] => only.name.clone(),
        _ => format!("{{{}}}", names(events)),
    }
}

/// Such as `4 counters (gp0 to gp3)`.
pub fn counted(counters: Counters) -> String {
    let general = counters & Counters::ANY_GENERAL;
    let all: Vec<_> = counters.iter().map(|counter| counter.to_string()).collect();
    let list = match &all[..] {
        [only] => return format!("1 counter ({only})"),
        [first, _, .., last] if counters == Counters::first_general(general.len()) => {
            format!("{first} to {last}")
        }
        _ => all.join(", "),
    };
    format!("{} counters ({list})", all.len())
}
