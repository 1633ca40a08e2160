//! Events and a machine to groups and placements. Pure: no I/O.
//!
//! A plan is made in three steps: `arrange` makes the user's groups acceptable to the kernel or
//! refuses them, `pack` gathers the loose events, and `predict` runs the kernel's rotation.

mod arrange;
mod demand;
mod draft;
mod explain;
mod helpers;
mod pack;
mod predict;
mod unit;

use std::collections::BTreeMap;
use std::sync::Arc;

use pmu_common::schedule::{Counter, Counters};

use crate::error::Result;
use crate::event::{Event, Group};
use crate::machine::{Machine, Pmu};
pub use explain::{WATCHDOG_FIX, group_name};
pub use unit::Holder;
use unit::Units;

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
            (modifiers.precise, modifiers.most_precise) = (0, false);
        }
        request
    }

    /// How many events the user typed.
    fn entries(&self) -> usize {
        self.events()
            .map(|event| event.entry.0 + 1)
            .max()
            .unwrap_or(0)
    }

    /// The events of the groups, then the reads.
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        let grouped = self.groups.iter().flat_map(|group| &group.events);
        grouped.chain(&self.reads)
    }
}

/// What a core PMU turned out to have when events were opened on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Measured {
    /// The counters that exist: a guest often has fewer than its processor.
    pub present: Tally,
    /// Those that no pinned event held. A saved description of a machine leaves this out.
    #[serde(skip)]
    pub free: Option<Tally>,
}

/// Some of a core PMU's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Tally {
    /// How many general counters.
    pub general: u32,
    /// A bit for each fixed counter.
    pub fixed: u16,
}

/// Measurements by the name of their PMU.
pub type Measurements = BTreeMap<String, Measured>;

/// Events that are opened as one kernel group. The first is the leader.
#[derive(Clone, Debug)]
pub struct PlannedGroup {
    pub events: Vec<Event>,
    /// The hardware PMU that counts them, unless software does.
    pub pmu: Option<Arc<Pmu>>,
    /// For each event, the counter that it gets, if it needs and gets one.
    pub counters: Vec<Option<Counter>>,
    /// The predicted share of time on the counters.
    pub coverage: f64,
    /// Why `coverage` is below 1, with the way out.
    pub shortfall: Option<String>,
}

/// A PMU whose counters the plan uses.
#[derive(Clone, Debug)]
pub struct PlannedPmu {
    pub pmu: Arc<Pmu>,
    /// The microarchitecture, for a core PMU that we know.
    pub core: Option<&'static str>,
    pub counters: Counters,
    /// The counters that were taken before the plan, each with what holds it.
    pub taken: Vec<(Counter, Holder)>,
}

/// The groups to open, in the order to open them.
#[derive(Clone, Debug)]
pub struct Plan {
    pub groups: Vec<PlannedGroup>,
    /// The request's `reads` in their order, each a group of its own.
    pub reads: Vec<PlannedGroup>,
    pub pmus: Vec<PlannedPmu>,
    pub warnings: Vec<String>,
}

impl Plan {
    /// A PMU that is not in `measured` is planned from what is known of the processor.
    pub fn new(machine: &Machine, request: Request, measured: &Measurements) -> Result<Self> {
        let units = Units::new(machine, &request, measured);
        let purpose = request.purpose;
        let arranged = arrange::arrange(&units, request)?;
        let mut drafts = arranged.drafts;
        if purpose == Purpose::Count {
            drafts = pack::pack(&units, &arranged.reads, drafts);
        }
        let mut plan = predict::predict(&units, &arranged.reads, &drafts)?;
        plan.warnings.extend(arranged.warnings);
        Ok(plan)
    }

    /// A sentence for each cause of lost time, naming the groups that it hits.
    pub fn shortfalls(&self) -> Vec<String> {
        explain::shortfalls(&self.groups)
    }
}
