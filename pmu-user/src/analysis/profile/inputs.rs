//! Turns the periods of the events that metrics use into estimates of their counts.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::estimate::{Quality, Withheld};
use super::stacks::Profile;
use super::track::{ThreadKey, thread_key};
use super::weights::{BoundMetric, Measure, MeasureKind, Weights};
use crate::analysis::ratio::implied_metrics;
use crate::event::Rate;
use crate::record::{EventInfo, Header, LossReason, Record, Sample};
use crate::symbols::Resolver;

/// With more of the samples lost, no metric has a value.
const MOST_LOST: f64 = 0.1;
/// Nor has one whose input was throttled more often than this, and than once in 1,000 samples.
/// An event that samples at a frequency starts with a few.
const FEW_THROTTLES: u64 = 8;
/// Sampling also slows the code around it. For page faults that measures 0.05 of the time in its own
/// code, and 0.33 where there is no stack to show what that code calls.
const UNSEEN_OVERHEAD: f64 = 0.1;
const UNSEEN_WITHOUT_STACKS: f64 = 0.5;

/// What a stream tells of its sampling events, if it has metrics.
pub struct Inputs {
    events: Vec<Input>,
    lost: u64,
}

struct Input {
    /// What one event is in its unit.
    scale: f64,
    /// Its fixed period, or 1.
    period: u64,
    is_exact: bool,
    /// Whether it also counts while the kernel takes another input's samples in line.
    counts_overhead: bool,
    has_stacks: bool,
    hides_multiplexing: bool,
    coverage: f64,
    throttles: u64,
    /// Each thread's last period.
    periods: FxHashMap<ThreadKey, u64>,
}

/// The metrics in the table of `event`. `name` tells a hybrid's events apart.
pub fn metrics_of(
    event: &EventInfo,
    header: &Header,
    name: impl Fn(&EventInfo) -> String,
) -> Vec<Measure> {
    let mut metrics = header.metrics.clone();
    if metrics.is_empty() || event.is_off_cpu() {
        metrics = implied_metrics(&header.events);
        metrics.retain(|metric| metric.inputs.contains(&event.name));
    }
    let bound = metrics.into_iter().filter_map(|metric| {
        let inputs = metric
            .inputs
            .iter()
            .map(|input| Vec::from_iter(header.events.iter().filter(|other| other.name == *input)));
        let mut inputs: Vec<_> = inputs.collect();
        // A kind of core's table is about that kind, unless an input belongs to no kind.
        let is_here = |other: &&EventInfo| other.pmu == event.pmu;
        if inputs.iter().all(|events| events.iter().any(is_here)) {
            inputs.iter_mut().for_each(|events| events.retain(is_here));
        }
        let names = inputs.into_iter().map(|events| {
            let mut names = Vec::from_iter(events.into_iter().map(&name));
            names.dedup();
            (!names.is_empty()).then_some(names)
        });
        let events = names.collect::<Option<_>>()?;
        let title = metric.name.to_ascii_lowercase();
        let higher_is_better = ["ipc", "retiring"].iter().any(|good| title.contains(good));
        let mut measure = Measure::new(&metric.name, MeasureKind::Metric { higher_is_better });
        measure.metric = Some(Arc::new(BoundMetric { metric, events }));
        Some(measure)
    });
    bound.collect()
}

impl Inputs {
    pub fn new(header: &Header, profile: &Profile) -> Self {
        let has_metrics = (profile.events()).any(|id| profile.event(id).metrics().count() > 0);
        let interrupts = |event: &EventInfo| event.takes_a_counter() || event.encoding.is_clock();
        let any_in_line =
            (header.events.iter()).any(|event| !interrupts(event) && !event.is_off_cpu());
        let input = |event: &EventInfo| {
            let is_clock = event.encoding.is_clock();
            Input {
                scale: if is_clock { 1e-6 } else { event.unit.scale },
                period: match event.rate {
                    Some(Rate::Period(period)) => period,
                    _ => 1,
                },
                is_exact: event.rate == Some(Rate::Period(1)) && !is_clock,
                counts_overhead: any_in_line && interrupts(event),
                has_stacks: event.fields.stacks,
                hides_multiplexing: header.hides_multiplexing && event.takes_a_counter(),
                coverage: 1.0,
                throttles: 0,
                periods: FxHashMap::default(),
            }
        };
        let events = header.events.iter().filter(|_| has_metrics);
        Self {
            events: events.map(input).collect(),
            lost: 0,
        }
    }

    /// Takes a sample that was added to `weights` with this period.
    pub fn add(
        &mut self,
        sample: &Sample,
        period: u64,
        weights: &mut Weights,
        resolver: &mut Resolver,
    ) {
        let input = self.events.get_mut(sample.event.0);
        if let Some(input) = input.filter(|input| !input.is_exact) {
            let last = input.periods.insert(thread_key(sample), period);
            weights.estimate_mut().drift += period as f64 - last.unwrap_or(period) as f64;
            if input.counts_overhead && is_in_perf(sample, resolver) {
                weights.estimate_mut().overhead += period as f64;
            }
        }
    }

    pub fn observe(&mut self, record: &Record) {
        match record {
            Record::Multiplexed(share) if let Some(input) = self.events.get_mut(share.event.0) => {
                input.coverage = share.coverage().min(1.0);
            }
            Record::Throttle(stop) if let Some(input) = self.events.get_mut(stop.event.0) => {
                input.throttles += u64::from(stop.stopped);
            }
            Record::Lost(loss) if let LossReason::RingFull | LossReason::Dropped = loss.reason => {
                self.lost = self.lost.saturating_add(loss.count);
            }
            _ => {}
        }
    }

    /// The same events for the next interval of a live stream, as multiplexed as they last were.
    pub fn carry_over(&mut self, earlier: &Self) {
        for (input, earlier) in self.events.iter_mut().zip(&earlier.events) {
            input.coverage = earlier.coverage;
        }
    }

    pub fn finish(self, profile: &mut Profile) {
        let all: u64 = profile.stacks().map(|stack| stack.weights.samples).sum();
        let lost = self.lost as f64 / all.max(1) as f64;
        for (event, input) in profile.events().zip(self.events) {
            let scale = match input.coverage {
                0.0 => 0.0,
                coverage => input.scale / coverage,
            };
            let mut whole = Weights::default();
            for weights in profile.weights_of(event) {
                weights.scale_estimate(scale, input.is_exact);
                whole.add(weights);
            }
            let period = whole.typical_period().unwrap_or(input.period as f64);
            let is_throttled = input.throttles > FEW_THROTTLES.max(whole.samples / 1000);
            let troubles = [
                (input.coverage == 0.0, Withheld::OffPmu),
                (input.hides_multiplexing, Withheld::Multiplexed),
                (is_throttled, Withheld::Throttled),
                (lost > MOST_LOST, Withheld::Lost),
            ];
            let quality = Quality {
                step: if input.is_exact { 0.0 } else { period * scale },
                off_pmu: 1.0 - input.coverage,
                lost,
                unseen_overhead: match input.has_stacks {
                    true => UNSEEN_OVERHEAD,
                    false => UNSEEN_WITHOUT_STACKS,
                },
                trouble: (troubles.into_iter()).find_map(|(is, what)| is.then_some(what)),
            };
            let name = profile.event(event).name.clone();
            profile.qualities.entry(name).or_insert(quality);
        }
    }
}

/// Whether a sample fell in the kernel's code for perf events. A software event's sample can take
/// longer than the event, and would dilute every rate of the code that caused it.
fn is_in_perf(sample: &Sample, resolver: &mut Resolver) -> bool {
    let mut addresses = sample.ip.iter().chain(&sample.kernel_stack);
    addresses.any(|&address| {
        let frame = address
            .is_kernel()
            .then(|| resolver.frame_at(sample, address));
        let name = frame.and_then(|frame| resolver.frame(frame).symbol);
        name.is_some_and(|name| {
            resolver
                .text(name)
                .trim_start_matches('_')
                .starts_with("perf_")
        })
    })
}
