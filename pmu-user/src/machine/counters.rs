//! Measures a core PMU: which counters it has, and which of them nothing pinned holds.
//!
//! A guest often has fewer counters than its processor, and the kernel tells nobody of other
//! programs' pinned events. Both show only when events are opened.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use perf_event_open_sys::bindings as abi;
use rustix::thread::sched_getcpu;

use super::{Cpu, CpuSet, Family, Machine, Microarch, Pmu, on_cpus};
use crate::sys::{PerfEvent, PidArg};

const MOST_GENERAL: usize = 32;

/// What a core PMU turned out to have when events were opened on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Measured {
    /// The counters that exist: a guest often has fewer than its processor.
    pub present: CounterCounts,
    /// Those that no pinned event held. A saved description of a machine leaves this out.
    #[serde(skip)]
    pub free: Option<CounterCounts>,
}

/// Some of a core PMU's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct CounterCounts {
    /// How many general counters.
    pub general: u32,
    /// A bit for each fixed counter.
    pub fixed: u16,
}

/// Measurements by the name of their PMU.
pub type Measurements = BTreeMap<String, Measured>;

/// Measures each of `pmus` on one of `cpus`. One that cannot be measured is left out: opening the
/// real events will tell why.
pub fn measure<'m>(
    machine: &Machine,
    pmus: impl Iterator<Item = &'m Arc<Pmu>>,
    cpus: &CpuSet,
) -> Measurements {
    let measure = |pmu: &Arc<Pmu>| {
        let facts = Microarch::find_or_assume(machine.cpu_id, pmu);
        let probe = Probe { pmu, facts };
        // One CPU is measured: this one, if it is among them.
        let served = pmu.online_cpus(cpus);
        let here = Some(Cpu(sched_getcpu() as u32)).filter(|&cpu| served.contains(cpu));
        let on = |cpu| on_cpus(&CpuSet::from_iter([cpu]), || probe.measure()).ok();
        let measured = here.into_iter().chain(served.iter()).find_map(on)?;
        Some((pmu.name.clone(), measured?))
    };
    pmus.filter_map(measure).collect()
}

struct Probe<'a> {
    pmu: &'a Pmu,
    facts: &'static Microarch,
}

impl Probe<'_> {
    fn measure(&self) -> Option<Measured> {
        // A group may be as large as the PMU. It waits for an exec that never comes, since Arm's
        // driver leaves a leader that is merely disabled out of its check.
        let mut attr = self.attr(self.general_code());
        attr.set_disabled(1);
        attr.set_enable_on_exec(1);
        let leader = PerfEvent::open(&attr, PidArg::Thread(0), None, None).ok()?;
        let mut present = self.fill(|code| {
            PerfEvent::open(&self.attr(code), PidArg::Thread(0), None, Some(&leader))
        })?;
        present.general += 1;
        // A pinned event that finds no counter goes into the error state.
        let free = self.fill(|code| {
            let mut attr = self.attr(code);
            attr.set_pinned(1);
            let event = PerfEvent::open(&attr, PidArg::Thread(0), None, None)?;
            event
                .read()?
                .map(|_| event)
                .ok_or(io::ErrorKind::InvalidInput.into())
        });
        Some(Measured { present, free })
    }

    /// Takes general counters until none is left. Only then does a fixed counter's event tell
    /// whether it has that counter. Any failure but the PMU's refusal spoils the measurement.
    fn fill(&self, take: impl Fn(u16) -> io::Result<PerfEvent>) -> Option<CounterCounts> {
        let mut general = Vec::new();
        while general.len() < MOST_GENERAL {
            match take(self.general_code()) {
                Ok(event) => general.push(event),
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => break,
                Err(_) => return None,
            }
        }
        let fixed = self
            .facts
            .fixed
            .iter()
            .fold(0, |found: u16, &(code, index)| {
                let has = found >> index & 1 == 1 || take(code).is_ok();
                found | u16::from(has) << index
            });
        Some(CounterCounts {
            general: general.len() as u32,
            fixed,
        })
    }

    /// Mispredicted branches, which every general counter can count and no fixed one.
    fn general_code(&self) -> u16 {
        match self.facts.family {
            Family::Intel => 0xc5,
            Family::Amd => 0xc3,
            Family::Arm => 0x10,
        }
    }

    fn attr(&self, code: u16) -> abi::perf_event_attr {
        let mut attr = abi::perf_event_attr {
            type_: self.pmu.type_id,
            config: code.into(),
            read_format: PerfEvent::TIMES,
            ..Default::default()
        };
        attr.set_exclude_kernel(1);
        attr.set_exclude_hv(1);
        attr
    }
}
