//! From the options' text to a plan, and to the counters that samples carry.

use pmu_common::accounting::{MAX_BOXES, MAX_COUNTERS, MAX_UNCORE};

use super::metric_inputs::MetricInputs;
use super::options::Sampling;
use super::sampler::{OverflowContext, asked_rate, runs_on_ibs, which_sample};
use super::{branches, event_count, precision};
use crate::capture::target::Watch;
use crate::capture::{probe, rights};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::error::{Refusal, Result};
use crate::event::metric::SampledMetric;
use crate::event::{Catalog, Event, Group, Rate, memory};
use crate::machine::{Machine, PmuKind};
use crate::plan::{Plan, PlannedGroup, Request};

/// A `--read` counter: an event for each kind of core, or for each uncore box.
#[derive(Clone)]
pub struct Counter {
    pub events: Vec<Event>,
    /// It counts a sampled event, and the user did not ask for it.
    pub for_ratios: bool,
}

impl Counter {
    /// It stands for the others in name, kind and unit.
    pub fn first(&self) -> &Event {
        &self.events[0]
    }
}

/// All that a capture's plan depends on.
pub struct Planner<'a> {
    pub machine: &'a Machine,
    pub catalog: &'a Catalog<'a>,
    pub options: &'a Sampling,
    pub watch: Watch<'a>,
    pub has_bpf: bool,
}

impl Planner<'_> {
    /// Plans the events and counters of the options, or the default event. The number says how many
    /// of the plan's reads the user asked for.
    pub fn plan(&self) -> Result<(Plan, usize, Vec<SampledMetric>, Vec<Diagnostic>)> {
        let mut diagnostics = Vec::new();
        let mut groups = self.groups(&mut diagnostics)?;
        let inputs = MetricInputs::add(self.machine, self.catalog, self.options, &mut groups)?;
        branches::keep_off_ibs(self.machine, self.options, &mut groups);
        let mut request = Request::sampling(groups, self.catalog.parse(&self.options.reads)?);
        diagnostics.extend(self.catalog.take_diagnostics());
        let grouped = request
            .groups
            .iter_mut()
            .flat_map(|group| &mut group.events);
        let mut events = Vec::from_iter(grouped.chain(&mut request.reads));
        (self.options.level).apply(events.iter_mut().map(|event| &mut **event))?;
        diagnostics.extend(rights::narrow_to_user(events));
        // An event that turns out not to be precise at all needs other counters.
        for group in &mut request.groups {
            for (event, _) in self
                .precision(&mut group.events)
                .filter(|&(_, level)| level == 0)
            {
                event.modifiers.clear_precise();
            }
        }
        let plan = |request| probe::plan(self.machine, request, self.options.target.cpus.as_ref());
        let first = plan(request.clone()).map_err(|error| inputs.explain(error))?;
        let (asked, counters) = (first.reads.len(), self.event_counters(&first));
        let mut plan =
            event_count::add_what_fits(request, first, counters, |wider| plan(wider).ok());
        for group in &mut plan.groups {
            for (event, level) in self.precision(&mut group.events) {
                (event.modifiers.precise, event.modifiers.most_precise) = (level, level > 0);
            }
        }
        diagnostics.append(&mut plan.diagnostics);
        diagnostics.extend(plan.shortfalls());
        let metrics = inputs.finish(&plan, &mut diagnostics)?;
        Ok((plan, asked, metrics, diagnostics))
    }

    fn groups(&self, diagnostics: &mut Vec<Diagnostic>) -> Result<Vec<Group>> {
        let (machine, options) = (self.machine, self.options);
        let mut lists = options.events.clone();
        if options.memory {
            lists.push(memory::events(
                machine,
                options.memory_ops,
                options.min_latency,
            )?);
        }
        if !lists.is_empty() || !options.filters.is_empty() || !options.metrics.is_empty() {
            return self.catalog.parse_filtered(&lists, &options.filters);
        }
        if !machine.has_core_pmu() {
            let cause = "this machine has no core PMU, so cpu-clock is sampled instead of cycles";
            diagnostics.push(Diagnostic::new(DiagnosticKind::Event, cause));
            return self.catalog.parse(&["cpu-clock"]);
        }
        // Samples of cycles would favour the branches that lead to slow code.
        if options.branches.is_some() {
            return self.catalog.parse(&["branches"]);
        }
        let mut cycles = self.catalog.parse(&["cycles"])?;
        for event in cycles.iter_mut().flat_map(|group| &mut group.events) {
            // Without BPF the counters join the sampler's group, and IBS shares one with none.
            event.modifiers.most_precise = self.has_bpf || options.reads.is_empty();
        }
        Ok(cycles)
    }

    /// Each `:P` event of `group`, with the `precise_ip` that the kernel grants it.
    fn precision<'e>(
        &self,
        group: &'e mut [Event],
    ) -> impl Iterator<Item = (&'e mut Event, u8)> + use<'e> {
        let samples = which_sample(self.machine, group);
        let levels = precision::granted(self.machine, group, &samples, self.watch);
        (group.iter_mut().zip(levels)).filter_map(|(event, level)| Some((event, level?)))
    }

    /// The counters that ratios to the sampled events need.
    fn event_counters(&self, plan: &Plan) -> Vec<Event> {
        let samplers = plan.groups.iter().flat_map(|group| {
            let samples = which_sample(self.machine, &group.events);
            group
                .events
                .iter()
                .zip(samples)
                .filter_map(|(event, samples)| samples.then_some(event))
        });
        let mut samplers: Vec<&Event> = samplers.collect();
        let takes_all = |event| {
            OverflowContext::of(event) == OverflowContext::Task
                && asked_rate(event, self.options) == Rate::Period(1)
        };
        let mut reads = plan.reads.iter().flat_map(|group| &group.events);
        if reads.all(|read| read.pmu.kind == PmuKind::Uncore)
            || matches!(samplers[..], [only] if takes_all(only))
        {
            return Vec::new();
        }
        samplers.retain(|event| self.has_bpf || !runs_on_ibs(self.machine, event));
        let counter = |event| event_count::counter_for(self.machine, self.catalog, event);
        samplers.into_iter().filter_map(counter).collect()
    }
}

/// An event that the tool opens for its own ends, under a name that says so.
pub fn software_event(catalog: &Catalog, text: &str, purpose: &str) -> Result<Event> {
    let mut events = catalog
        .parse(&[text])?
        .into_iter()
        .flat_map(|group| group.events);
    let lacking = || Refusal::new(text, "this kernel lacks it", "use Linux 6.1 or later");
    Ok(Event {
        name: purpose.into(),
        ..events.next().ok_or_else(lacking)?
    })
}

/// The counters that are charged to threads, and the uncore ones. The first `asked` are the user's.
pub fn counters(
    reads: Vec<PlannedGroup>,
    asked: usize,
) -> Result<(Vec<Counter>, Vec<Counter>), Refusal> {
    let mut counters: Vec<Counter> = Vec::new();
    let reads = reads.into_iter().enumerate();
    let events = reads.flat_map(|(index, group)| {
        group
            .events
            .into_iter()
            .map(move |event| (event, index >= asked))
    });
    for (mut event, for_ratios) in events {
        event.modifiers.pinned = true;
        match counters
            .iter_mut()
            .find(|counter| counter.first().name == event.name)
        {
            Some(counter)
                if counter
                    .events
                    .iter()
                    .any(|other| other.pmu.name == event.pmu.name) => {}
            Some(counter) => counter.events.push(event),
            None => counters.push(Counter {
                events: vec![event],
                for_ratios,
            }),
        }
    }
    let (uncore, counters): (Vec<_>, Vec<_>) = counters
        .into_iter()
        .partition(|counter| counter.first().pmu.kind == PmuKind::Uncore);
    let too_many = |counter: &Counter, rule| {
        Err(Refusal::new(
            &counter.first().name,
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
    if let Some(counter) = uncore
        .iter()
        .find(|counter| counter.events.len() > MAX_BOXES)
    {
        return too_many(
            counter,
            format!("an uncore counter adds up at most {MAX_BOXES} boxes"),
        );
    }
    Ok((counters, uncore))
}
