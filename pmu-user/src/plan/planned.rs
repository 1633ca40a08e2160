//! A plan: the groups to open, and what each can expect.

use std::sync::Arc;

use pmu_common::schedule::{Counter, Counters};

use super::hardware::PinnedBy;
use crate::diagnostic::Diagnostic;
use crate::event::Event;
use crate::machine::Pmu;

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
    pub shortfall: Option<Diagnostic>,
}

/// A PMU whose counters the plan uses.
#[derive(Clone, Debug)]
pub struct PlannedPmu {
    pub pmu: Arc<Pmu>,
    /// The microarchitecture, for a core PMU that we know.
    pub core: Option<&'static str>,
    pub counters: Counters,
    /// The counters that were taken before the plan, each with what holds it.
    pub taken: Vec<(Counter, PinnedBy)>,
}

/// The groups to open, in the order to open them.
#[derive(Clone, Debug)]
pub struct Plan {
    pub groups: Vec<PlannedGroup>,
    /// The request's `reads` in their order, each a group of its own.
    pub reads: Vec<PlannedGroup>,
    pub pmus: Vec<PlannedPmu>,
    pub diagnostics: Vec<Diagnostic>,
}
