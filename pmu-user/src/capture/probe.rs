//! Plans a run on this machine, with the counters that it turns out to have.

use std::sync::Arc;

use crate::error::Result;
use crate::machine::counters::measure;
use crate::machine::{CpuSet, Machine, Pmu};
use crate::plan::{Plan, Request};

/// Plans a run on this machine, on `cpus` if the target names some. It first measures each core
/// PMU on which events could be in each other's way.
pub fn plan(machine: &Machine, request: Request, cpus: Option<&CpuSet>) -> Result<Plan> {
    let contested =
        |pmu: &&Arc<Pmu>| request.events().filter(|event| event.pmu == **pmu).count() > 1;
    let cpus = cpus.unwrap_or(&machine.topology.online);
    let measured = measure(machine, machine.core_pmus().filter(contested), cpus);
    Plan::new(machine, request, &measured)
}
