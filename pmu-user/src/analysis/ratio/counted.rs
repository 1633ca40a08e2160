//! The figure that perf prints beside a count, such as instructions a cycle.

use std::time::Duration;

use super::definitions::{CYCLES, IPC, Operand, Quotient, SHARES};
use crate::capture::count::{PartTotals, Status, Total};
use crate::machine::PmuKind;

/// A figure derived from a count, with perf's name for it.
#[derive(Clone, Debug, PartialEq)]
pub struct CountRatio {
    pub value: f64,
    pub unit: String,
    pub style: RatioStyle,
}

/// How a ratio is written in a terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RatioStyle {
    Rate,
    Quotient,
    Percent,
}

/// A partial count would give a wrong ratio with nothing to show it.
fn whole(total: &Total) -> Option<f64> {
    let value = total.count.value? as f64;
    let value = total.mean.map_or(value, |mean| mean.value);
    (total.count.status < Status::Partial).then_some(value)
}

fn operand(total: &Total) -> Operand<'_> {
    let event = total.event();
    let pmu = Some(event.pmu.name.as_str());
    Operand::new(&event.name, event.encoding, event.modifiers, pmu)
}

impl CountRatio {
    /// The ratio of `total`, if `row` has what it needs.
    pub fn of(total: &Total, row: &PartTotals, elapsed: Duration) -> Option<Self> {
        let (value, event, own) = (whole(total)?, total.event(), operand(total));
        let ratio = |value: f64, unit: &str, style| {
            let unit = unit.to_owned();
            value.is_finite().then_some(Self { value, unit, style })
        };
        let divided = |quotient: &Quotient| {
            let fits = |other: &&Total| operand(other).goes_with(&own, quotient.below);
            let below = row.totals.iter().filter(fits).find_map(whole)?;
            Some((value / below, quotient.unit))
        };
        let is_above = |quotient: &&Quotient| own.generic == Some(quotient.above);
        if event.unit.snapshot {
            return None;
        }
        if event.encoding.is_clock() {
            let utilized = value / elapsed.as_nanos() as f64;
            return ratio(utilized, "CPUs utilized", RatioStyle::Rate);
        }
        if event.pmu.kind == PmuKind::Uncore {
            let rate = total.quantity()? / total.span.unwrap_or(elapsed).as_secs_f64();
            return match event.unit.name.as_str() {
                "" => Self::per_second(rate),
                unit => ratio(rate, &format!("{unit}/sec"), RatioStyle::Rate),
            };
        }
        if let Some((ipc, unit)) = Some(&IPC).filter(is_above).and_then(divided) {
            return ratio(ipc, unit, RatioStyle::Quotient);
        }
        if let Some((share, unit)) = SHARES.iter().find(is_above).and_then(divided) {
            return ratio(100.0 * share, unit, RatioStyle::Percent);
        }
        let clocks = (row.totals.iter()).filter(|other| other.event().encoding.is_clock());
        let clock_ns = clocks.filter_map(whole).next()?;
        if own.generic == Some(CYCLES) {
            return ratio(value / clock_ns, "GHz", RatioStyle::Rate);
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
            style: RatioStyle::Rate,
        })
    }
}
