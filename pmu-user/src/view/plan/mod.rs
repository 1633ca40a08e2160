//! A plan as a picture of counters by group, or as JSON.

mod json;
mod picture;

use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::event::Event;
use crate::machine::{CpuSet, Machine, Pmu, PmuKind};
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

    /// Where events of `pmu` are opened. An uncore event needs an owner in each chosen socket.
    fn cpus_of(&self, pmu: &Pmu) -> CpuSet {
        let served = pmu.online_cpus(self.cpus);
        if pmu.kind != PmuKind::Uncore {
            return served;
        }
        let socket = |cpu| {
            self.machine
                .topology
                .places
                .get(&cpu)
                .map(|place| place.socket)
        };
        let chosen = |owner: &_| {
            served.len() == 1
                || socket(*owner).is_none()
                || self.cpus.iter().any(|cpu| socket(cpu) == socket(*owner))
        };
        served.iter().filter(chosen).collect()
    }

    /// The plan's own, one for each event that no chosen CPU can count, and the shortfalls.
    fn diagnostics(&self) -> Vec<Diagnostic> {
        let events = self.groups().flat_map(|numbered| &numbered.group.events);
        let unserved = events.filter(|event| {
            event.pmu.kind == PmuKind::Core
                && event
                    .pmu
                    .cpus
                    .as_ref()
                    .is_some_and(|served| !self.cpus.iter().any(|cpu| served.contains(cpu)))
        });
        let warn = |event: &Event| {
            let cause = format!("{} serves none of CPUs {}", event.pmu.name, self.cpus);
            Diagnostic::new(DiagnosticKind::Target, cause).about(&event.name)
        };
        let own = self.plan.diagnostics.iter().cloned();
        own.chain(unserved.map(warn))
            .chain(self.plan.shortfalls())
            .collect()
    }
}
