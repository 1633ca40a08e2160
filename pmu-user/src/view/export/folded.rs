//! Folded stacks: `command;outer;inner 12`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::frame::frame_name;
use crate::analysis::Report;
use crate::analysis::profile::{
    CodeLabel, Place, Profile, SampledEvent, SortKey, SortKeys, Stack, Weights,
};
use crate::analysis::wall_clock::{EVENT, IDLE_EVENT};
use crate::error::Refusal;
use crate::record::{EventInfo, Header};
use crate::view::text::{UNKNOWN, printable};

/// The number that ends each line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Weight {
    #[default]
    Samples,
    /// The sum of the samples' periods.
    Period,
    /// The sum of the counter that has this name.
    Counter(String),
    /// The nanoseconds of one of the wall-clock view's events, and of no other.
    WallClock(&'static str),
}

impl Weight {
    /// Reads `samples`, `period` or the name of one of the recording's counters.
    pub fn parse(text: &str, header: &Header) -> Result<Self, Refusal> {
        let counters = header.counters.iter().map(|counter| &counter.name);
        let mut choices = vec![("samples", Self::Samples), ("period", Self::Period)];
        if header.events.iter().any(EventInfo::is_off_cpu) {
            choices.extend([EVENT, IDLE_EVENT].map(|name| (name, Self::WallClock(name))));
        }
        choices.extend(counters.map(|name| (name.as_str(), Self::Counter(name.clone()))));
        let chosen = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        chosen.map(|(_, weight)| weight.clone()).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            let fix = format!("use one of: {}", names.join(", "));
            Refusal::new(
                format!("--weight {text}"),
                "the recording has no such counter",
                fix,
            )
        })
    }

    /// Without `--weight`: the wall clock where there is one, as a count of waits says nothing.
    pub fn usual(report: &Report) -> Self {
        let wall_clock = report.wall_clock.as_ref().map(|view| &view.profile);
        let first =
            wall_clock.and_then(|profile| Some(&profile.event(profile.sampled().next()?).name));
        let event = [EVENT, IDLE_EVENT]
            .into_iter()
            .find(|event| first.is_some_and(|name| name == event));
        event.map_or(Self::Samples, Self::WallClock)
    }

    fn of(&self, event: &SampledEvent, weights: &Weights) -> u64 {
        match self {
            Self::Samples => weights.samples,
            Self::Period => weights.period,
            Self::WallClock(name) if event.name == *name => weights.period,
            Self::WallClock(_) => 0,
            Self::Counter(name) => (event.counters())
                .filter(|(_, counter)| counter.title == *name)
                .find_map(|(index, _)| weights.counter(index))
                .unwrap_or(0),
        }
    }
}

/// What [`write()`] needs its profile to tell apart.
pub fn keys() -> SortKeys {
    SortKeys::new(&[SortKey::Command, SortKey::Symbol])
}

/// The format has no comments, so the stacks of a `damaged` recording get a root that says so.
pub fn write(
    profile: &Profile,
    weight: &Weight,
    damaged: bool,
    mut out: impl Write,
) -> io::Result<()> {
    let unblended = matches!(weight, Weight::Counter(_)).then(|| profile.unblended());
    let profile = unblended.as_deref().unwrap_or(profile);
    let weight_of = |stack: Stack| weight.of(profile.event(stack.event), stack.weights);
    let mut places = Vec::from_iter(profile.places());
    places.retain(|&place| weight_of(profile.stack(place)) > 0);
    let mut events = places.iter().map(|&place| profile.stack(place).event);
    let several_events = (events.next()).is_some_and(|first| events.any(|event| event != first));
    // Functions of one name in two libraries share a line, so stacks are sorted by their names.
    let name = |code: &CodeLabel| part(&frame_name(code.symbol.as_deref(), code.dso.as_deref()));
    let all = Vec::from_iter(profile.code_labels().map(name));
    let names = Vec::from_iter(BTreeSet::from_iter(&all));
    let ranks = Vec::from_iter(
        all.iter()
            .map(|of| names.partition_point(|&name| name < of)),
    );
    let start = |stack: &Stack| {
        let comm = profile.task(stack.task).comm.as_deref().unwrap_or(UNKNOWN);
        // Samples of different events must not add up, so each event is a root of its own.
        let event = several_events.then(|| profile.event(stack.event).name.as_str());
        (event, comm)
    };
    let order = |&a: &Place, &b: &Place| {
        let [a, b] = &[a, b].map(|place| profile.stack(place));
        let [first, second] = [a, b].map(|of| of.frames.iter().rev().map(|id| ranks[id.index()]));
        start(a).cmp(&start(b)).then_with(|| first.cmp(second))
    };
    places.sort_unstable_by(order);
    let root = if damaged { "[damaged recording];" } else { "" };
    for alike in places.chunk_by(|a, b| order(a, b).is_eq()) {
        let stack = &profile.stack(alike[0]);
        let weights = alike.iter().map(|&place| weight_of(profile.stack(place)));
        let (event, comm) = start(stack);
        let event = event.map_or(String::new(), |name| part(name) + ";");
        write!(out, "{root}{event}{}", part(comm))?;
        (stack.frames.iter().rev()).try_for_each(|id| write!(out, ";{}", all[id.index()]))?;
        writeln!(out, " {}", weights.fold(0, u64::saturating_add))?;
    }
    out.flush()
}

/// A name that cannot split a stack or a line. The format has no quoting.
fn part(name: &str) -> String {
    printable(name).replace(';', ":")
}
