//! The hardware PMUs that a request uses, with their counters and what already holds them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pmu_common::schedule::{Counter, Counters, Demand, Schedule};

use super::request::Request;
use crate::event::{Event, ibs};
use crate::machine::{BoxCounters, Machine, Measured, Measurements, Microarch, Pmu, PmuKind};

/// What holds a counter before any of the plan's events is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PinnedBy {
    Watchdog,
    /// A pinned event of another program.
    OtherProgram,
}

/// How a PMU turns an event into a demand.
#[derive(Clone, Copy)]
pub(super) enum Rules {
    Core {
        facts: &'static Microarch,
        smt: bool,
    },
    Uncore,
    /// One event at a time.
    Ibs,
    FreeRunning,
}

/// One hardware PMU. All of its CPUs or domains are planned alike.
pub(super) struct HardwarePmu {
    pub(super) pmu: Arc<Pmu>,
    pub(super) rules: Rules,
    /// We have this PMU's own rules, rather than an assumption.
    pub(super) rules_known: bool,
    /// Its number of counters is known or was measured.
    pub(super) counters_known: bool,
    pub(super) empty: Schedule,
    pub(super) holders: Vec<(PinnedBy, Demand)>,
}

impl HardwarePmu {
    fn new(machine: &Machine, pmu: &Arc<Pmu>, measured: Option<&Measured>) -> Self {
        let plain = |rules, known, counters| Self {
            pmu: Arc::clone(pmu),
            rules,
            rules_known: known,
            counters_known: known || measured.is_some(),
            empty: Schedule::new(counters),
            holders: Vec::new(),
        };
        let uncore = |general| Counters::first_general(general) | Counters::fixed(1);
        match pmu.kind {
            PmuKind::Core => {
                let facts = Microarch::find_or_assume(machine.cpu_id, pmu);
                let smt = facts.doubles_without_smt && machine.smt();
                let known = Microarch::find(machine.cpu_id, &pmu.name).is_some();
                let counters = core_counters(facts, smt, measured);
                Self {
                    holders: holders(machine.nmi_watchdog, facts, counters, measured),
                    ..plain(Rules::Core { facts, smt }, known, counters)
                }
            }
            PmuKind::Uncore => match BoxCounters::find(machine.cpu_id, pmu) {
                BoxCounters::FreeRunning => plain(Rules::FreeRunning, true, Counters::NONE),
                BoxCounters::Programmable(general) => plain(Rules::Uncore, true, uncore(general)),
                BoxCounters::Unknown => plain(Rules::Uncore, false, uncore(4)),
            },
            _ => plain(Rules::Ibs, true, Counters::first_general(1)),
        }
    }

    pub(super) fn facts(&self) -> Option<&'static Microarch> {
        match self.rules {
            Rules::Core { facts, .. } => Some(facts),
            _ => None,
        }
    }

    /// The PMU with those of its holders that `keep` chooses.
    pub(super) fn held_by(&self, keep: impl Fn(PinnedBy) -> bool) -> Schedule {
        let kept = self.holders.iter().filter(|(holder, _)| keep(*holder));
        kept.fold(self.empty.clone(), |schedule, (_, demand)| {
            schedule.with(&[*demand]).unwrap_or(schedule)
        })
    }

    /// The counters that are held, each with its holder.
    pub(super) fn taken(&self) -> Vec<(Counter, PinnedBy)> {
        let held = self.held();
        let taken = held.assignment().zip(&self.holders);
        taken
            .filter_map(|(counter, (holder, _))| Some((counter?, *holder)))
            .collect()
    }

    /// The PMU as the plan finds it.
    pub(super) fn held(&self) -> Schedule {
        self.held_by(|_| true)
    }
}

fn core_counters(facts: &Microarch, smt: bool, measured: Option<&Measured>) -> Counters {
    let threads = if facts.doubles_without_smt && !smt {
        2
    } else {
        1
    };
    let all_fixed = facts.fixed.iter().fold(0, |mask, (_, at)| mask | 1 << at);
    let (general, fixed) = measured.map_or((facts.general * threads, all_fixed), |measured| {
        (measured.present.general, measured.present.fixed)
    });
    // The topdown metrics are shares of fixed counter 3.
    let metrics = if fixed >> 3 & 1 == 1 {
        facts.metrics
    } else {
        0
    };
    Counters::first_general(general)
        | Counters::fixed(fixed)
        | Counters::metrics((1 << metrics) - 1)
}

/// The watchdog counts cycles. What else a measurement found taken is put down to other programs.
fn holders(
    watchdog: bool,
    facts: &Microarch,
    counters: Counters,
    measured: Option<&Measured>,
) -> Vec<(PinnedBy, Demand)> {
    let cycles = facts.fixed_counter(facts.cycles_code()) & counters;
    let Some((present, free)) = measured.and_then(|found| Some((found.present, found.free?)))
    else {
        let demand = Demand::any_of(cycles | Counters::ANY_GENERAL);
        return Vec::from_iter(watchdog.then_some((PinnedBy::Watchdog, demand)));
    };
    let held_fixed = present.fixed & !free.fixed;
    let fixed = (0..16).map(|at| Counters::fixed(held_fixed & 1 << at));
    let general = (free.general..present.general).map(|_| Counters::ANY_GENERAL);
    let mut unnamed = watchdog;
    let name = |held: Counters| {
        let is_watchdog = unnamed && (held == cycles || held == Counters::ANY_GENERAL);
        unnamed &= !is_watchdog;
        let holder = if is_watchdog {
            PinnedBy::Watchdog
        } else {
            PinnedBy::OtherProgram
        };
        (holder, Demand::any_of(held))
    };
    fixed
        .filter(|held| !held.is_empty())
        .chain(general)
        .map(name)
        .collect()
}

/// Every hardware PMU of a request.
pub(super) struct HardwarePmus<'m> {
    pub(super) machine: &'m Machine,
    /// In the machine's order.
    pmus: Vec<HardwarePmu>,
    by_name: BTreeMap<&'m str, usize>,
}

impl<'m> HardwarePmus<'m> {
    pub(super) fn new(machine: &'m Machine, request: &Request, measured: &Measurements) -> Self {
        let used = request
            .events()
            .filter_map(|event| hardware_pmu(machine, event));
        let used: BTreeSet<_> = used.map(|pmu| &pmu.name).collect();
        let pmus = machine.pmus.iter().filter(|pmu| used.contains(&pmu.name));
        let hw = |pmu: &Arc<Pmu>| HardwarePmu::new(machine, pmu, measured.get(&pmu.name));
        Self {
            machine,
            pmus: pmus.clone().map(hw).collect(),
            by_name: pmus.map(|pmu| pmu.name.as_str()).zip(0..).collect(),
        }
    }

    /// The PMU that counts `event`, unless software does.
    pub(super) fn of(&self, event: &Event) -> Option<&HardwarePmu> {
        self.pmus.get(self.position(event)?)
    }

    /// Where that PMU stands among the others.
    pub(super) fn position(&self, event: &Event) -> Option<usize> {
        let pmu = hardware_pmu(self.machine, event)?;
        self.by_name.get(pmu.name.as_str()).copied()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &HardwarePmu> {
        self.pmus.iter()
    }
}

fn hardware_pmu<'a>(machine: &'a Machine, event: &'a Event) -> Option<&'a Arc<Pmu>> {
    if ibs::is_forwarded(machine, event) {
        return machine.pmu("ibs_op");
    }
    (event.pmu.kind.has_counters() && event.exists()).then_some(&event.pmu)
}
