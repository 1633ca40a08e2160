//! One source of events, as a folder of `/sys/bus/event_source/devices` describes it.

use super::CpuSet;

/// How a PMU's events are opened and scheduled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PmuKind {
    /// A CPU's own counters. A hybrid machine has several.
    Core,
    /// Shared by a domain of CPUs and opened once for each: it has a `cpumask`.
    Uncore,
    IbsOp,
    IbsFetch,
    Software,
    Tracepoint,
    /// Needs no counter and may join any group, such as `msr`.
    Other,
}

/// One source of events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pmu {
    pub name: String,
    /// Assigned at boot, so never an identity.
    pub type_id: u32,
    pub kind: PmuKind,
    /// A core PMU's `cpus`, or an uncore PMU's `cpumask` when the machine was read.
    pub cpus: Option<CpuSet>,
}
