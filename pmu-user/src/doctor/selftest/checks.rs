//! The self-test's checks, and which of them a machine has the hardware for.

use std::ops::RangeInclusive;

use super::measure::{Method, Quantity};
use super::workload::Workload;
use crate::event::Catalog;
use crate::machine::{CpuSet, Machine, Microarch, Pmu, PmuKind, kernel_setting};
use crate::sys::CACHE_LINE;

const FAULTS: u32 = 5_000;
const LOOPS: u32 = 100_000_000;
const MISSES: u32 = 4_000_000;
const SWITCHES: u32 = 5_000;
const PERIOD: u32 = 1 << 20;
/// The offcore value for demand data reads with any response.
const DEMAND_READS: u64 = 0x10001;
/// Events that see the lines that miss a core's caches, with how many of them one count is.
const MEMORY_READS: [(&str, f64); 5] = [
    ("uncore_imc/cas_count_read_sch0/", 2.0 * MIB_IN_LINES),
    ("uncore_imc/cas_count_read/", MIB_IN_LINES),
    ("uncore_imc_free_running/data_read/", MIB_IN_LINES),
    ("uncore_imc/data_reads/", MIB_IN_LINES),
    ("amd_l3/event=0x04,umask=0xff/", 1.0),
];
const MIB_IN_LINES: f64 = (1 << 20) as f64 / CACHE_LINE as f64;

/// Something to measure, and the right answer.
pub struct Check {
    pub name: String,
    pub quantity: Quantity,
    pub expected: RangeInclusive<f64>,
    /// Where it must run, if it is about one kind of core.
    pub cpus: Option<CpuSet>,
}

/// The checks of one kind of hardware. There are none if the machine lacks it.
pub type Checks = (String, Vec<Check>);

pub fn all(machine: &Machine, catalog: &Catalog) -> Vec<Checks> {
    let mut all = vec![("software".into(), software())];
    let hybrid = machine.is_hybrid();
    for pmu in machine.core_pmus() {
        let kind = if hybrid { &pmu.name } else { "core" };
        let cpus = pmu.online_cpus(&machine.topology.online);
        let placed = |check: Check| Check {
            name: format!("{kind} {}", check.name),
            cpus: hybrid.then(|| cpus.clone()),
            ..check
        };
        let checks = core(machine, pmu).into_iter().filter(|_| !cpus.is_empty());
        all.push((kind.into(), checks.map(placed).collect()));
    }
    all.extend((!machine.has_core_pmu()).then(|| ("core".into(), Vec::new())));
    all.push(("offcore".into(), Vec::from_iter(offcore(machine))));
    all.push(("uncore".into(), Vec::from_iter(uncore(catalog))));
    all.push(("IBS".into(), ibs(machine)));
    all
}

fn about(value: f64, error: f64) -> RangeInclusive<f64> {
    value * (1.0 - error)..=value * (1.0 + error)
}

fn check(name: &str, quantity: Quantity, expected: RangeInclusive<f64>) -> Check {
    Check {
        name: name.into(),
        quantity,
        expected,
        cpus: None,
    }
}

/// A check that each round of `workload` adds `each` to what `method` makes of `event`.
fn added(
    name: &str,
    method: Method,
    event: &str,
    workload: Workload,
    each: RangeInclusive<f64>,
) -> Check {
    let rounds = match workload {
        Workload::Faults => FAULTS,
        Workload::Loop => LOOPS,
        Workload::Misses => MISSES,
        Workload::Switches => SWITCHES,
    };
    let quantity = Quantity::Added {
        method,
        event: event.into(),
        workload,
        rounds,
    };
    let rounds = f64::from(rounds);
    check(name, quantity, each.start() * rounds..=each.end() * rounds)
}

/// A check of how many samples the loop gives, if each round has `each` of `event`.
fn sampled(name: &str, event: &str, each: RangeInclusive<f64>) -> Check {
    let period = f64::from(PERIOD);
    let samples = each.start() / period..=each.end() / period;
    added(name, Method::Sample(PERIOD), event, Workload::Loop, samples)
}

fn software() -> Vec<Check> {
    let checks = [
        ("software count", Method::Count, "page-faults:u"),
        ("software samples", Method::Sample(1), "page-faults:u"),
        ("software reads", Method::Read, "minor-faults:u"),
    ];
    let faults =
        |(name, method, event)| added(name, method, event, Workload::Faults, about(1.0, 0.01));
    checks.map(faults).into()
}

fn core(machine: &Machine, pmu: &Pmu) -> Vec<Check> {
    let event = |name: &str, letters: &str| format!("{}/{name}/{letters}", pmu.name);
    let counted = |name, each| {
        added(
            name,
            Method::Count,
            &event(name, "u"),
            Workload::Loop,
            about(each, 0.01),
        )
    };
    let (name, one) = (|| pmu.name.clone(), || about(1.0, 0.1));
    let ratio = |workload, rounds, period| Quantity::Ratio {
        pmu: name(),
        workload,
        rounds,
        period,
    };
    let mut checks = vec![
        counted("instructions", 2.0),
        counted("branches", 1.0),
        sampled("samples", &event("instructions", "u"), about(2.0, 0.1)),
        check(
            "first sample",
            Quantity::FirstSample {
                pmu: name(),
                period: PERIOD,
            },
            one(),
        ),
        check(
            "throttled ratios",
            ratio(Workload::Loop, LOOPS, throttled_period()),
            one(),
        ),
        check(
            "switching ratios",
            ratio(Workload::Switches, SWITCHES, PERIOD / 4),
            one(),
        ),
        check(
            "two samplers",
            Quantity::BesideFaults {
                pmu: name(),
                period: PERIOD / 4,
                rounds: 4 * FAULTS,
            },
            one(),
        ),
    ];
    if machine.pmu("ibs_op").is_some() {
        // Of AMD's core events, only cycles and retired ops have a precise form.
        checks.push(sampled("precise samples", "rc1:ppu", 0.5..=3.0));
    } else if pmu
        .caps()
        .get("max_precise")
        .is_some_and(|most| most != "0")
    {
        checks.push(sampled(
            "precise samples",
            &event("instructions", "pu"),
            about(2.0, 0.1),
        ));
    }
    checks
}

/// A period in cycles that asks a core of 1 GHz for several times the samples that the kernel allows.
fn throttled_period() -> u32 {
    let limit = kernel_setting("perf_event_max_sample_rate").unwrap_or(100_000);
    (250_000_000 / limit.max(1)).clamp(10_000, PERIOD.into()) as u32
}

/// Demand reads that leave the core. The generic event serves where cores differ or the value does.
fn offcore(machine: &Machine) -> Option<Check> {
    let pmu = machine.core_pmus().next()?;
    let register = Microarch::find(machine.cpu_id, &pmu.name)?
        .offcore
        .first()?;
    let event = match machine.is_hybrid() || DEMAND_READS & !register.mask != 0 {
        true => "LLC-loads:u".to_owned(),
        false => format!(
            "{}/config={:#x},offcore_rsp={DEMAND_READS:#x}/u",
            pmu.name, register.code
        ),
    };
    // Page walks read through the caches too, so a line can cost several reads.
    Some(added(
        "offcore reads",
        Method::Count,
        &event,
        Workload::Misses,
        0.5..=6.0,
    ))
}

fn uncore(catalog: &Catalog) -> Option<Check> {
    let mut known = MEMORY_READS.iter();
    let (event, lines) = known.find(|(event, _)| catalog.parse(&[event]).is_ok())?;
    let each = 0.25 / lines..=8.0 / lines;
    Some(added(
        "uncore reads",
        Method::CountShared,
        event,
        Workload::Misses,
        each,
    ))
}

/// A round is one fused op or two plain ones, and at most one fetch.
fn ibs(machine: &Machine) -> Vec<Check> {
    let of_kind = |pmu: &Pmu| match pmu.kind {
        PmuKind::IbsOp => Some(sampled("IBS op samples", "ibs_op/cnt_ctl=1/", 0.5..=3.0)),
        PmuKind::IbsFetch => Some(sampled("IBS fetch samples", "ibs_fetch//", 0.05..=3.0)),
        _ => None,
    };
    machine.pmus.iter().filter_map(|pmu| of_kind(pmu)).collect()
}
