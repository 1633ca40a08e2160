//! From the options' text to a plan, and to the counters that samples carry.

use pmu_common::accounting::{MAX_BOXES, MAX_COUNTERS, MAX_UNCORE};

use super::options::Sampling;
use crate::capture::{probe, rights};
use crate::error::{Refusal, Result};
use crate::event::{Catalog, Event, memory};
use crate::machine::{Machine, PmuKind};
use crate::plan::{Plan, PlannedGroup, Request};

/// A `--read` counter: an event for each kind of core, or for each uncore box.
pub type Counter = Vec<Event>;

/// Plans the events and counters of `options`, or the default event.
pub fn plan(
    machine: &Machine,
    catalog: &Catalog,
    options: &Sampling,
    notices: &mut Vec<String>,
) -> Result<Plan> {
    let mut lists = options.events.clone();
    if options.memory {
        lists.push(memory::events(
            machine,
            options.memory_ops,
            options.min_latency,
        )?);
    }
    if lists.is_empty() && machine.has_core_pmu() {
        lists.push("cycles".into());
    } else if lists.is_empty() {
        notices
            .push("this machine has no core PMU, so cpu-clock is sampled instead of cycles".into());
        lists.push("cpu-clock".into());
    }
    let mut request = Request::sampling(catalog.parse(&lists)?, catalog.parse(&options.reads)?);
    notices.extend(catalog.take_diagnostics().iter().map(ToString::to_string));
    let grouped = request
        .groups
        .iter_mut()
        .flat_map(|group| &mut group.events);
    notices.extend(rights::narrow_to_user(grouped.chain(&mut request.reads)));
    let plan = probe::plan(machine, request, options.target.cpus.as_ref())?;
    notices.extend(plan.diagnostics.iter().map(ToString::to_string));
    notices.extend(plan.shortfalls().iter().map(ToString::to_string));
    Ok(plan)
}

/// The counters that are charged to threads, and the uncore ones.
pub fn counters(reads: Vec<PlannedGroup>) -> Result<(Vec<Counter>, Vec<Counter>), Refusal> {
    let mut counters: Vec<Counter> = Vec::new();
    for mut event in reads.into_iter().flat_map(|group| group.events) {
        event.modifiers.pinned = true;
        match counters
            .iter_mut()
            .find(|counter| counter[0].name == event.name)
        {
            Some(counter) if counter.iter().any(|other| other.pmu.name == event.pmu.name) => {}
            Some(counter) => counter.push(event),
            None => counters.push(vec![event]),
        }
    }
    let (uncore, counters): (Vec<_>, Vec<_>) = counters
        .into_iter()
        .partition(|counter| counter[0].pmu.kind == PmuKind::Uncore);
    let too_many = |counter: &Counter, rule| {
        Err(Refusal::new(
            &counter[0].name,
            rule,
            "read fewer, or count them with `pmu stat`",
        ))
    };
    if let Some(counter) = counters.get(MAX_COUNTERS) {
        return too_many(
            counter,
            format!("a sample carries at most {MAX_COUNTERS} counters"),
        );
    }
    if let Some(counter) = uncore.get(MAX_UNCORE) {
        return too_many(
            counter,
            format!("a sample carries at most {MAX_UNCORE} uncore counters"),
        );
    }
    if let Some(counter) = uncore.iter().find(|counter| counter.len() > MAX_BOXES) {
        return too_many(
            counter,
            format!("an uncore counter adds up at most {MAX_BOXES} boxes"),
        );
    }
    Ok((counters, uncore))
}
