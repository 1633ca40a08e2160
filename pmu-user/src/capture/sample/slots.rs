//! The `--read` counters that BPF charges to threads: pinned events on every CPU, in slots.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use super::request::Counter;
use crate::capture::hotplug::Stage;
use crate::capture::open::{Failure, OpenError, Scope, counting_attr, open};
use crate::error::Refusal;
use crate::machine::{Cpu, Pmu, PmuKind};
use crate::plan::WATCHDOG_FIX;
use crate::sys::{self, PerfEvent};

pub struct Slots {
    counters: Vec<Counter>,
    /// Each CPU's counters in turn. A slot keeps its event open.
    array: Arc<OwnedFd>,
    /// Ours too, so that an event is stopped at once and freed at a time of our choosing.
    events: BTreeMap<Cpu, Vec<PerfEvent>>,
    /// Where BPF looks for the array, while that is kept from it so that it charges nothing.
    withheld_from: Option<OwnedFd>,
}

impl Slots {
    pub fn new(
        counters: Vec<Counter>,
        array: Arc<OwnedFd>,
        withheld_from: Option<OwnedFd>,
    ) -> Self {
        Self {
            counters,
            array,
            events: BTreeMap::new(),
            withheld_from,
        }
    }

    /// Has BPF charge threads from now on, if it does not already.
    pub fn begin(&mut self) -> std::io::Result<()> {
        self.withheld_from.take().map_or(Ok(()), |table| {
            sys::bpf::set_slot(table.as_fd(), 0, Some(self.array.as_fd()))
        })
    }

    pub fn has(&self, stage: Stage) -> bool {
        self.counters
            .iter()
            .any(|counter| Stage::of(counter) == stage)
    }

    pub fn arm(&mut self, cpu: Cpu, stage: Stage) -> Result<(), OpenError> {
        let first_slot = cpu.0 * self.counters.len() as u32;
        for (slot, counter) in (first_slot..)
            .zip(&self.counters)
            .filter(|(_, counter)| Stage::of(*counter) == stage)
        {
            // Another kind of core has no such event, and an empty slot reads as an error.
            let Some(event) = counter.iter().find(|event| serves(&event.pmu, cpu)) else {
                continue;
            };
            let refuse = |rule: String, fix: &str| OpenError {
                failure: Failure::Denied,
                refusal: Refusal::new(format!("--read {}", event.name), rule, fix),
            };
            let opened = open(event, &counting_attr(event), Scope::Cpu(cpu, None), None)?;
            if matches!(opened.read(), Ok(None)) {
                let rule = format!("it must be pinned, and CPU {cpu} has no free counter for it");
                return Err(refuse(
                    rule,
                    &format!("read fewer counters, stop other profilers, or {WATCHDOG_FIX}"),
                ));
            }
            sys::bpf::set_slot(self.array.as_fd(), slot, Some(opened.as_fd())).map_err(
                |error| {
                    refuse(
                        format!("BPF cannot read it: {error}"),
                        "count it with `pmu stat`",
                    )
                },
            )?;
            self.events.entry(cpu).or_default().push(opened);
        }
        Ok(())
    }

    /// Empties the CPU's slots, and hands over its events.
    pub fn retire(&mut self, cpu: Cpu) -> Vec<PerfEvent> {
        let events = self.events.remove(&cpu).unwrap_or_default();
        // Stopping a dead event and emptying an empty slot fail harmlessly.
        for event in &events {
            let _ = event.disable();
        }
        for slot in (cpu.0 * self.counters.len() as u32..).take(self.counters.len()) {
            let _ = sys::bpf::set_slot(self.array.as_fd(), slot, None);
        }
        events
    }
}

/// Whether `pmu` counts on `cpu`. A hybrid machine tells only once the CPU is online.
pub fn serves(pmu: &Pmu, cpu: Cpu) -> bool {
    pmu.kind != PmuKind::Core
        || pmu
            .cpus_now()
            .ok()
            .flatten()
            .is_none_or(|cpus| cpus.contains(cpu))
}
