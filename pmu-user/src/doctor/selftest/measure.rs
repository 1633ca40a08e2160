//! What the self-test measures, by running pmu as a user would and reading its JSON.

use std::fmt;

use serde_json::Value;

use super::runner::{NoAnswer, Runner};
use super::workload::Workload;

/// The name of a counter that counts the very event that is sampled.
const TWIN: &str = "twin";

/// How pmu is made to count.
#[derive(Clone, Copy)]
pub enum Method {
    /// `stat` counts the event.
    Count,
    /// The same, but the rest of the machine adds to it.
    CountShared,
    /// `stream` takes a sample in each period.
    Sample(u32),
    /// `stream` samples each page fault, and reads the event with it.
    Read,
}

/// A number with a known right value. All but the first set a PMU's cycles against themselves, so
/// that 1 is right on any processor.
pub enum Quantity {
    /// What the rounds add to a run without any.
    Added {
        method: Method,
        event: String,
        workload: Workload,
        rounds: u32,
    },
    /// The cycles that a command's first sample read, over its period.
    FirstSample { pmu: String, period: u32 },
    /// Of `report`'s ratios of read to sampled cycles, the furthest from 1. IPC is worked out alike.
    Ratio {
        pmu: String,
        workload: Workload,
        rounds: u32,
        period: u32,
    },
    /// The cycles that samples stand for while each page fault is sampled too, over their count.
    BesideFaults {
        pmu: String,
        period: u32,
        rounds: u32,
    },
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Added { event, .. } => event,
            Self::FirstSample { .. } => "read cycles over the period",
            Self::Ratio { .. } => "read over sampled cycles in the worst row",
            Self::BesideFaults { .. } => "sampled or lost over counted cycles",
        })
    }
}

impl Quantity {
    pub fn measure(&self, runner: &impl Runner) -> Result<f64, NoAnswer> {
        let twins =
            |pmu, period| format!("-e {pmu}/cycles/ -c {period} --read {pmu}/cycles,name={TWIN}/");
        match *self {
            Self::Added {
                method,
                ref event,
                workload,
                rounds,
            } => {
                let total = |rounds| total(runner, method, event, &workload.command(rounds));
                let idle = total(0)?;
                let added = total(rounds)? - idle;
                if matches!(method, Method::CountShared)
                    && (total(0)? - idle).abs() > added.abs() / 2.0
                {
                    return Err(NoAnswer::untested("the rest of the machine is too busy"));
                }
                Ok(added)
            }
            Self::FirstSample { ref pmu, period } => {
                let command = Workload::Loop.command(16 * period);
                let objects =
                    runner.pmu(&format!("stream --json {} {command}", twins(pmu, period)))?;
                let first = objects.iter().find(|object| object["type"] == "sample");
                let read = first.and_then(|sample| sample["counters"][TWIN]["delta"].as_f64());
                Ok(
                    read.ok_or_else(|| NoAnswer::wrong("no first sample has the counter"))?
                        / f64::from(period),
                )
            }
            Self::Ratio {
                ref pmu,
                workload,
                rounds,
                period,
            } => {
                runner.pmu(&format!(
                    "record {} {}",
                    twins(pmu, period),
                    workload.command(rounds)
                ))?;
                worst_ratio(&runner.pmu("report --json")?)
                    .ok_or_else(|| NoAnswer::wrong("no row has a ratio"))
            }
            Self::BesideFaults {
                ref pmu,
                period,
                rounds,
            } => {
                let [idle, busy] =
                    [0, rounds].map(|rounds| beside_faults(runner, pmu, period, rounds));
                let (idle, busy) = (idle?, busy?);
                let due = (busy.cycles - idle.cycles) / f64::from(period);
                let delivered = busy.delivered - idle.delivered;
                // A loss may be of either event, so it can only make up a shortfall.
                Ok(due.min(delivered + busy.lost).max(delivered) / due)
            }
        }
    }
}

fn total(
    runner: &impl Runner,
    method: Method,
    event: &str,
    command: &str,
) -> Result<f64, NoAnswer> {
    let words = match method {
        Method::Count | Method::CountShared => "stat -j -e".to_owned(),
        Method::Sample(period) => format!("stream --json -c {period} -e"),
        Method::Read => "stream --json -e page-faults:u -c 1 --read".to_owned(),
    };
    let objects = runner.pmu(&format!("{words} {event} {command}"))?;
    check_unthrottled(&objects)?;
    sum(&objects, |object| match method {
        Method::Count | Method::CountShared => count(object),
        Method::Sample(_) => Some(object["samples"].as_f64()? + object["lost"].as_f64()?),
        Method::Read => object["counters"][event]["delta"].as_f64(),
    })
}

/// A throttled event rightly takes fewer samples than its count has periods.
fn check_unthrottled(objects: &[Value]) -> Result<(), NoAnswer> {
    let mut summaries = objects
        .iter()
        .map(|object| object.get("summary").unwrap_or(object));
    match summaries.any(|summary| summary["throttled"].as_u64() > Some(0)) {
        true => Err(NoAnswer::untested(
            "the kernel throttled it: raise kernel.perf_event_max_sample_rate",
        )),
        false => Ok(()),
    }
}

fn count(line: &Value) -> Option<f64> {
    line["counter-value"].as_str()?.parse().ok()
}

fn sum(objects: &[Value], value: impl Fn(&Value) -> Option<f64>) -> Result<f64, NoAnswer> {
    let sum = objects
        .iter()
        .filter_map(value)
        .reduce(|sum, value| sum + value);
    sum.ok_or_else(|| {
        let cause = objects.iter().find_map(|line| line["reason"].as_str());
        let cause = cause.unwrap_or("it has no value");
        match objects.iter().any(|line| line["status"] == "not-supported") {
            true => NoAnswer::untested(cause),
            false => NoAnswer::wrong(cause),
        }
    })
}

fn worst_ratio(report: &[Value]) -> Option<f64> {
    let rows = report.first()?["events"][0]["rows"].as_array()?.iter();
    let ratios =
        rows.filter_map(|row| row["self"]["ratios"].as_object()?.values().next()?.as_f64());
    ratios.max_by(|a, b| (a - 1.0).abs().total_cmp(&(b - 1.0).abs()))
}

/// One run's samples of cycles, and what a `stat` inside it counted.
struct SampledAndCounted {
    delivered: f64,
    lost: f64,
    cycles: f64,
}

fn beside_faults(
    runner: &impl Runner,
    pmu: &str,
    period: u32,
    rounds: u32,
) -> Result<SampledAndCounted, NoAnswer> {
    let counts = runner.pmu(&format!(
        "record -g -e {pmu}/cycles,period={period},name=sampled/,page-faults/period=1/ --keep-root \
         -- pmu stat -j -e {pmu}/cycles/ {}",
        Workload::Faults.command(rounds)
    ))?;
    let report = runner.pmu("report --json --sort comm")?;
    check_unthrottled(&report)?;
    let delivered = |report: &Value| {
        let mut events = report["events"].as_array()?.iter();
        let is_cycles = |event: &&Value| {
            event["event"]
                .as_str()
                .is_some_and(|name| name.contains("sampled"))
        };
        events
            .find(is_cycles)
            .map_or(Some(0.0), |event| event["samples"].as_f64())
    };
    Ok(SampledAndCounted {
        delivered: sum(&report, delivered)?,
        lost: sum(&report, |report| report["summary"]["lost"].as_f64())?,
        cycles: sum(&counts, count)?,
    })
}
