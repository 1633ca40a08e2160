//! What a plan comes to on some of the machine's CPUs.

use super::planned::Plan;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::event::Event;
use crate::machine::{CpuSet, Machine, Pmu, PmuKind};

/// Where events of `pmu` are opened. An uncore event needs an owner in each chosen socket.
pub fn opened_on(machine: &Machine, pmu: &Pmu, cpus: &CpuSet) -> CpuSet {
    let served = pmu.online_cpus(cpus);
    if pmu.kind != PmuKind::Uncore {
        return served;
    }
    let socket = |cpu| machine.topology.places.get(&cpu).map(|place| place.socket);
    let chosen = |owner: &_| {
        served.len() == 1
            || socket(*owner).is_none()
            || cpus.iter().any(|cpu| socket(cpu) == socket(*owner))
    };
    served.iter().filter(chosen).collect()
}

impl Plan {
    /// The plan's own, one for each event that no chosen CPU can count, and the shortfalls.
    pub fn diagnostics_on(&self, cpus: &CpuSet) -> Vec<Diagnostic> {
        let events = (self.groups.iter().chain(&self.reads)).flat_map(|group| &group.events);
        let unserved = events.filter(|event| {
            event.pmu.kind == PmuKind::Core
                && event
                    .pmu
                    .cpus
                    .as_ref()
                    .is_some_and(|served| !cpus.iter().any(|cpu| served.contains(cpu)))
        });
        let warn = |event: &Event| {
            let cause = format!("{} serves none of CPUs {cpus}", event.pmu.name);
            Diagnostic::new(DiagnosticKind::Target, cause).about(&event.name)
        };
        let own = self.diagnostics.iter().cloned();
        own.chain(unserved.map(warn))
            .chain(self.shortfalls())
            .collect()
    }
}
