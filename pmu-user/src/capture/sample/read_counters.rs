//! The `--read` counters that BPF charges to threads: pinned events on every CPU, in slots.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use super::request::Counter;
use crate::capture::events::serves;
use crate::capture::hotplug::Stage;
use crate::capture::open::{Failure, OpenError, Scope, counting_attr, open};
use crate::error::Refusal;
use crate::event::Event;
use crate::machine::Cpu;
use crate::plan::WATCHDOG_FIX;
use crate::sys::{self, PerfEvent};

pub struct ReadCounters {
    counters: Vec<Counter>,
    /// Each CPU's counters in turn. A slot keeps its event open.
    array: Arc<OwnedFd>,
    /// Ours too, so that an event is stopped at once and freed at a time of our choosing.
    events: BTreeMap<Cpu, Vec<PerfEvent>>,
    to_close: Vec<PerfEvent>,
    /// Where BPF looks for the array, while that is kept from it so that it charges nothing.
    withheld_from: Option<OwnedFd>,
}

impl ReadCounters {
    pub fn new(
        counters: Vec<Counter>,
        array: Arc<OwnedFd>,
        withheld_from: Option<OwnedFd>,
    ) -> Self {
        Self {
            counters,
            array,
            events: BTreeMap::new(),
            to_close: Vec::new(),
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
            .any(|counter| Stage::of(&counter.events) == stage)
    }

    pub fn arm(&mut self, cpu: Cpu, stage: Stage) -> Result<(), OpenError> {
        let first_slot = cpu.0 * self.counters.len() as u32;
        for (slot, counter) in (first_slot..)
            .zip(&self.counters)
            .filter(|(_, counter)| Stage::of(&counter.events) == stage)
        {
            // Another kind of core has no such event, and an empty slot reads as an error.
            let Some(event) = counter.events.iter().find(|event| serves(&event.pmu, cpu)) else {
                continue;
            };
            let opened = match open_pinned(event, cpu) {
                // Without it only the ratios to the sampled event are absent.
                Err(error) if counter.for_ratios && error.failure != Failure::Offline => continue,
                opened => opened?,
            };
            sys::bpf::set_slot(self.array.as_fd(), slot, Some(opened.as_fd())).map_err(
                |error| {
                    refuse(
                        event,
                        format!("BPF cannot read it: {error}"),
                        "count it with `pmu stat`",
                    )
                },
            )?;
            self.events.entry(cpu).or_default().push(opened);
        }
        Ok(())
    }

    /// Stops the CPU's events and empties its slots.
    pub fn retire(&mut self, cpu: Cpu) {
        // Stopping a dead event and emptying an empty slot fail harmlessly.
        for event in self.events.remove(&cpu).unwrap_or_default() {
            let _ = event.disable();
            self.to_close.push(event);
        }
        for slot in (cpu.0 * self.counters.len() as u32..).take(self.counters.len()) {
            let _ = sys::bpf::set_slot(self.array.as_fd(), slot, None);
        }
    }

    /// Closes the retired events. That can take the hotplug lock, so it waits until no CPU is held.
    pub fn close_retired(&mut self) {
        self.to_close.clear();
    }
}

fn open_pinned(event: &Event, cpu: Cpu) -> Result<PerfEvent, OpenError> {
    let opened = open(event, &counting_attr(event), Scope::Cpu(cpu, None), None)?;
    if matches!(opened.read(), Ok(None)) {
        let rule = format!("it must be pinned, and CPU {cpu} has no free counter for it");
        let fix = format!("read fewer counters, stop other profilers, or {WATCHDOG_FIX}");
        return Err(refuse(event, rule, &fix));
    }
    Ok(opened)
}

fn refuse(event: &Event, rule: String, fix: &str) -> OpenError {
    OpenError {
        failure: Failure::Denied,
        refusal: Refusal::new(format!("--read {}", event.name), rule, fix),
    }
}
