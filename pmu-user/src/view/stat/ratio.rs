//! The figure that perf prints beside a count, such as instructions a cycle.

use std::time::Duration;

use perf_event_open_sys::bindings as abi;

use crate::capture::count::{PartTotals, Status, Total};
use crate::event::Modifiers;
use crate::machine::PmuKind;

/// A figure derived from a count, with perf's name for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    pub unit: String,
    pub style: Style,
}

/// How a ratio is written in a terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Rate,
    Quotient,
    Percent,
}

/// A generic event's type and config.
type Generic = (u32, u32);

const fn hardware(config: u32) -> Generic {
    (abi::PERF_TYPE_HARDWARE, config)
}

/// The read misses and read accesses of a cache.
const fn cache(id: u32, unit: &str) -> (Generic, Generic, &str) {
    let miss = abi::PERF_COUNT_HW_CACHE_RESULT_MISS << 16;
    let kind = abi::PERF_TYPE_HW_CACHE;
    ((kind, id | miss), (kind, id), unit)
}

const CYCLES: Generic = hardware(abi::PERF_COUNT_HW_CPU_CYCLES);
const INSTRUCTIONS: Generic = hardware(abi::PERF_COUNT_HW_INSTRUCTIONS);

/// Events that are shown as a percentage of another.
const SHARES: [(Generic, Generic, &str); 9] = [
    (
        hardware(abi::PERF_COUNT_HW_BRANCH_MISSES),
        hardware(abi::PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
        "of all branches",
    ),
    (
        hardware(abi::PERF_COUNT_HW_CACHE_MISSES),
        hardware(abi::PERF_COUNT_HW_CACHE_REFERENCES),
        "of all cache refs",
    ),
    (
        hardware(abi::PERF_COUNT_HW_STALLED_CYCLES_FRONTEND),
        CYCLES,
        "frontend cycles idle",
    ),
    (
        hardware(abi::PERF_COUNT_HW_STALLED_CYCLES_BACKEND),
        CYCLES,
        "backend cycles idle",
    ),
    cache(abi::PERF_COUNT_HW_CACHE_L1D, "of all L1-dcache accesses"),
    cache(abi::PERF_COUNT_HW_CACHE_L1I, "of all L1-icache accesses"),
    cache(abi::PERF_COUNT_HW_CACHE_LL, "of all LL-cache accesses"),
    cache(abi::PERF_COUNT_HW_CACHE_DTLB, "of all dTLB cache accesses"),
    cache(abi::PERF_COUNT_HW_CACHE_ITLB, "of all iTLB cache accesses"),
];

/// The upper half of a generic event's config names a hybrid PMU.
fn generic(total: &Total) -> Generic {
    let encoding = total.event().encoding;
    (encoding.type_id, encoding.config as u32)
}

/// A partial count would give a wrong ratio with nothing to show it.
fn whole(total: &Total) -> Option<f64> {
    let value = total.count.value? as f64;
    let value = total.mean.map_or(value, |mean| mean.value);
    (total.count.status < Status::Partial).then_some(value)
}

fn levels(modifiers: Modifiers) -> [bool; 3] {
    [
        modifiers.exclude_user,
        modifiers.exclude_kernel,
        modifiers.exclude_hv,
    ]
}

impl Ratio {
    /// The ratio of `total`, if `row` has what it needs.
    pub fn of(total: &Total, row: &PartTotals, elapsed: Duration) -> Option<Self> {
        let (value, event, kind) = (whole(total)?, total.event(), generic(total));
        let ratio = |value: f64, unit: &str, style| {
            let unit = unit.to_owned();
            value.is_finite().then_some(Self { value, unit, style })
        };
        let partner = |wanted| {
            let fits = |other: &&Total| {
                generic(other) == wanted
                    && other.event().pmu == event.pmu
                    && levels(other.event().modifiers) == levels(event.modifiers)
            };
            row.totals.iter().filter(fits).find_map(whole)
        };
        if event.unit.snapshot {
            return None;
        }
        if event.encoding.is_clock() {
            let utilized = value / elapsed.as_nanos() as f64;
            return ratio(utilized, "CPUs utilized", Style::Rate);
        }
        if event.pmu.kind == PmuKind::Uncore {
            let rate = total.quantity()? / elapsed.as_secs_f64();
            return match event.unit.name.as_str() {
                "" => Self::per_second(rate),
                unit => ratio(rate, &format!("{unit}/sec"), Style::Rate),
            };
        }
        if kind == INSTRUCTIONS
            && let Some(cycles) = partner(CYCLES)
        {
            return ratio(value / cycles, "insn per cycle", Style::Quotient);
        }
        if let Some(&(_, of, unit)) = SHARES.iter().find(|share| share.0 == kind)
            && let Some(all) = partner(of)
        {
            return ratio(100.0 * value / all, unit, Style::Percent);
        }
        let clocks = (row.totals.iter()).filter(|other| other.event().encoding.is_clock());
        let clock_ns = clocks.filter_map(whole).next()?;
        if kind == CYCLES {
            return ratio(value / clock_ns, "GHz", Style::Rate);
        }
        Self::per_second(1e9 * value / clock_ns)
    }

    fn per_second(rate: f64) -> Option<Self> {
        let (size, prefix) = [(1e9, "G"), (1e6, "M"), (1e3, "K")]
            .into_iter()
            .find(|&(size, _)| rate >= size)
            .unwrap_or((1.0, ""));
        rate.is_finite().then(|| Self {
            value: rate / size,
            unit: format!("{prefix}/sec"),
            style: Style::Rate,
        })
    }
}
