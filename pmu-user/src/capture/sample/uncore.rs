//! The uncore `--read` counters: tells BPF who owns each domain, and runs a timer there.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use pmu_common::accounting::DomainCounter;
use pmu_common::maps::CpuSlot;

use super::request::Counter;
use crate::capture::open::{Failure, Scope, counting_attr, open};
use crate::capture::uncore::{Domain, Domains};
use crate::error::{During, Refusal, Result};
use crate::event::Event;
use crate::machine::{Cpu, Machine};
use crate::record::Gap;
use crate::sys::{self, PerfEvent, SharedArray};

/// The time between snapshots: a millisecond, or more where many slow boxes are read.
const SHORTEST_PERIOD_NS: u64 = 1_000_000;
const PERIOD_NS_FOR_EACH_BOX: u64 = 100_000;

/// What BPF reads uncore counters with.
pub struct UncoreMaps {
    pub cpus: Arc<SharedArray<CpuSlot>>,
    /// For each counter in turn, as many as there are CPUs: no machine has more domains.
    pub domains: SharedArray<DomainCounter>,
    pub slots: Arc<OwnedFd>,
    pub first_slot: usize,
    pub clock: Event,
}

pub struct UncoreCounters {
    counters: Vec<(Counter, Domains)>,
    maps: UncoreMaps,
    timers: BTreeMap<Cpu, PerfEvent>,
    /// Whether BPF's view may be out of date.
    stale: bool,
}

impl UncoreCounters {
    pub fn open(machine: &Machine, counters: &[Counter], maps: UncoreMaps) -> Result<Self> {
        let open = |counter: &Counter| {
            let domains = Domains::open(
                machine,
                counter
                    .events
                    .iter()
                    .map(|event| vec![event.clone()])
                    .collect(),
            )?;
            check_runs(counter, &domains)?;
            Ok((counter.clone(), domains))
        };
        let counters = counters.iter().map(open).collect::<Result<_>>()?;
        let mut this = Self {
            counters,
            maps,
            timers: BTreeMap::new(),
            stale: true,
        };
        this.publish()?;
        Ok(this)
    }

    /// `cpu` left or arrived, so its timer is dead.
    pub fn retire(&mut self, cpu: Cpu) {
        self.timers.remove(&cpu);
        self.stale = true;
        self.counters
            .iter_mut()
            .for_each(|(_, domains)| domains.expect_change());
    }

    /// Follows the owners, and gives the time that their moves lost.
    pub fn tick(&mut self) -> Result<Vec<Gap>> {
        let mut gaps: Vec<Gap> = Vec::new();
        for (_, domains) in &mut self.counters {
            let changes = domains.check_if_due()?;
            self.stale |= changes.any;
            // Counters of one PMU stand still together, and that time is to be told once.
            let known = |gap: &Gap| {
                gaps.iter().any(|other| {
                    other.cpu == gap.cpu && other.nanoseconds() * 2 > gap.nanoseconds()
                })
            };
            let new: Vec<Gap> = changes.gaps.into_iter().filter(|gap| !known(gap)).collect();
            gaps.extend(new);
        }
        if self.stale {
            self.publish()?;
        }
        Ok(gaps)
    }

    fn publish(&mut self) -> Result<()> {
        self.stale = false;
        let room = self.maps.cpus.len();
        let mut first_slot = self.maps.first_slot;
        for (position, (counter, domains)) in self.counters.iter().enumerate() {
            for (nth, domain) in domains.domains().iter().enumerate().take(room) {
                let index = position * room + nth;
                self.maps.assign(
                    index,
                    domain,
                    first_slot + nth * counter.events.len(),
                    counter.first().unit.snapshot,
                )?;
                for cpu in domain
                    .members
                    .iter()
                    .filter_map(|cpu| self.maps.cpus.get(cpu.index()))
                {
                    cpu.domains[position].set(u64::from(domain.id) << 32 | (index as u64 + 1));
                }
            }
            first_slot += room * counter.events.len();
        }
        self.start_timers()
    }

    fn start_timers(&mut self) -> Result<()> {
        let domains = self
            .counters
            .iter()
            .flat_map(|(_, domains)| domains.domains());
        let owners: Vec<Cpu> = domains.filter_map(Domain::owner).collect();
        self.timers.retain(|cpu, _| owners.contains(cpu));
        let boxes: usize = self
            .counters
            .iter()
            .map(|(counter, _)| counter.events.len())
            .sum();
        let mut attr = counting_attr(&self.maps.clock);
        attr.sample_period = SHORTEST_PERIOD_NS.max(boxes as u64 * PERIOD_NS_FOR_EACH_BOX);
        // Its timer runs, but it never overflows, and so is never throttled. On an idle CPU, no
        // tick would restart it.
        attr.set_exclude_user(1);
        attr.set_exclude_kernel(1);
        for cpu in owners {
            if self.timers.contains_key(&cpu) {
                continue;
            }
            match open(&self.maps.clock, &attr, Scope::Cpu(cpu, None), None) {
                Err(error) if error.failure == Failure::Offline => self.stale = true,
                timer => {
                    let timer = timer?;
                    let id = timer
                        .id()
                        .during("start the timer that reads uncore counters")?;
                    (self.maps.cpus.get(cpu.index())).inspect(|slot| slot.uncore_timer.set(id));
                    self.timers.insert(cpu, timer);
                }
            }
        }
        Ok(())
    }
}

impl UncoreMaps {
    /// Puts the domain's live events in the slots from `first_slot` on, and names its owner.
    fn assign(
        &self,
        index: usize,
        domain: &Domain,
        first_slot: usize,
        is_level: bool,
    ) -> Result<()> {
        let shared = &self.domains[index];
        shared.unassign();
        let members = || {
            domain
                .boxes
                .iter()
                .flatten()
                .flat_map(|unit| unit.events.iter())
        };
        let (Some(owner), Some(events)) = (
            domain.owner(),
            members()
                .map(|member| member.event.as_ref())
                .collect::<Option<Vec<_>>>(),
        ) else {
            return Ok(());
        };
        for (slot, event) in (first_slot as u32..).zip(&events) {
            sys::bpf::set_slot(self.slots.as_fd(), slot, Some(event.as_fd()))
                .during("give BPF an uncore counter")?;
        }
        let carried = if is_level {
            0
        } else {
            members().map(|member| member.carried.value).sum()
        };
        shared.assign(owner.0, first_slot as u32, events.len() as u32, carried);
        Ok(())
    }
}

fn check_runs(counter: &Counter, domains: &Domains) -> Result<(), Refusal> {
    let units = domains
        .domains()
        .iter()
        .flat_map(|domain| domain.boxes.iter().flatten());
    for member in units.flat_map(|unit| unit.events.iter()) {
        if let Some(error) = &member.refused {
            return Err(error.refusal.clone());
        }
        if member.failed_reads > 0 {
            let rule = "it must be pinned, and its box has no free counter";
            return Err(Refusal::new(
                format!("--read {}", counter.first().name),
                rule,
                "read fewer events of this PMU, or stop other profilers",
            ));
        }
    }
    Ok(())
}
