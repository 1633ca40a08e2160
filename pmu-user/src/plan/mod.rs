//! Events and a machine to groups and placements. Pure: no I/O.

use crate::error::Result;
use crate::event::{Event, Group};
use crate::machine::Machine;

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

/// Events that are opened as one kernel group. The first is the leader.
#[derive(Clone, Debug)]
pub struct PlannedGroup {
    pub events: Vec<Event>,
    /// The predicted share of time on the counters.
    pub coverage: f64,
    /// Why `coverage` is below 1, with the way out.
    pub shortfall: Option<String>,
}

/// The groups to open, in the order to open them.
#[derive(Clone, Debug)]
pub struct Plan {
    pub groups: Vec<PlannedGroup>,
    pub warnings: Vec<String>,
}

impl Plan {
    pub fn new(machine: &Machine, request: Request) -> Result<Self> {
        todo!("{machine:?}{request:?}")
    }
}
