//! A plan as a picture of counters by group, or as JSON.

mod json;
mod picture;

use crate::machine::{CpuSet, Machine};
use crate::plan::{Plan, PlannedGroup};

/// A plan, with the CPUs that it is for.
pub struct PlanView<'a> {
    pub machine: &'a Machine,
    pub plan: &'a Plan,
    pub cpus: &'a CpuSet,
}

/// A group with its number. The `--read` counters come after the others.
#[derive(Clone, Copy)]
struct Numbered<'a> {
    number: usize,
    group: &'a PlannedGroup,
    is_read: bool,
}

impl PlanView<'_> {
    fn groups(&self) -> impl Iterator<Item = Numbered<'_>> {
        let all = self.plan.groups.iter().chain(&self.plan.reads).enumerate();
        all.map(|(number, group)| Numbered {
            number,
            group,
            is_read: number >= self.plan.groups.len(),
        })
    }
}
