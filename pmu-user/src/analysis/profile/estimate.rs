//! What samples tell of their event's count, and a metric of such counts with its error.

use crate::event::metric::SampledMetric;

/// The standard deviations within which a value lies 95 times in 100.
const SIGMAS: f64 = 1.96;
/// A metric of several inputs needs this many samples of them together, unless they take every event.
const LEAST_SAMPLES: u64 = 10;

/// Why a figure is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Withheld {
    /// The deltas cover other code too.
    Blended,
    /// Its error would be larger than both it and the whole recording's value.
    FewSamples,
    /// Its formula divides by 0.
    Undefined,
    /// An input never got a counter.
    OffPmu,
    /// An input may have been off its counter, and perf's recording does not tell for how long.
    Multiplexed,
    /// The kernel kept stopping an input.
    Throttled,
    /// Many samples were lost, and nothing tells of which event.
    Lost,
    /// One of the merged recordings has only some of its inputs.
    Unmatched,
}

/// An event's count in some code, in the event's unit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    pub samples: u64,
    pub count: f64,
    /// 0 if every event is a sample.
    pub variance: f64,
    /// By how much the period grew in this code. At a frequency the kernel fits the period to the
    /// code that runs, so half of that is charged to the wrong side of each change.
    pub drift: f64,
    /// What went on taking other events' samples, and is left out of `count`.
    pub overhead: f64,
}

impl Estimate {
    pub fn add(&mut self, other: &Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.count += other.count;
        self.variance += other.variance;
        self.drift += other.drift;
        self.overhead += other.overhead;
    }
}

/// How far the samples of one event can be trusted, beyond their number.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quality {
    /// What one more sample would stand for, or 0 if every event is a sample.
    pub step: f64,
    /// The share of the time in which it was off its counter.
    pub off_pmu: f64,
    /// The share of its samples that may be missing.
    pub lost: f64,
    /// How much more overhead there may be than was seen, as a share of that.
    pub unseen_overhead: f64,
    pub trouble: Option<Withheld>,
}

impl Quality {
    /// The worse of both in each respect.
    pub fn or_worse(self, other: Self) -> Self {
        Self {
            step: self.step.max(other.step),
            off_pmu: self.off_pmu.max(other.off_pmu),
            lost: self.lost.max(other.lost),
            unseen_overhead: self.unseen_overhead.max(other.unseen_overhead),
            trouble: self.trouble.or(other.trouble),
        }
    }
}

/// A metric's value, and how far it may be off 95 times in 100.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Estimated {
    pub value: f64,
    pub error: f64,
}

/// A metric of some code, given each of its inputs there, and its value in the `whole` recording.
pub fn estimate(
    metric: &SampledMetric,
    inputs: &[(Estimate, Quality)],
    whole: Option<f64>,
) -> Result<Estimated, Withheld> {
    if let Some(trouble) = inputs.iter().find_map(|(_, quality)| quality.trouble) {
        return Err(trouble);
    }
    let is_exact = inputs.iter().all(|(_, quality)| quality.step == 0.0);
    let samples = inputs.iter().map(|(estimate, _)| estimate.samples);
    if !is_exact && inputs.len() > 1 && samples.fold(0, u64::saturating_add) < LEAST_SAMPLES {
        return Err(Withheld::FewSamples);
    }
    let undefined = match is_exact {
        true => Withheld::Undefined,
        false => Withheld::FewSamples,
    };
    let mut counts = Vec::from_iter(inputs.iter().map(|(estimate, _)| estimate.count));
    let value = metric.evaluate(&counts).or(Err(undefined))?;

    // Inputs that take turns on the counters see different slices of time, each of several samples.
    const SAMPLES_IN_A_TURN: f64 = 8.0;
    let take_turns = (inputs.windows(2)).any(|pair| pair[0].1.off_pmu != pair[1].1.off_pmu);
    let mut squares = 0.0;
    for (index, &(estimate, quality)) in inputs.iter().enumerate() {
        let turns = f64::from(u8::from(take_turns)) * SAMPLES_IN_A_TURN * quality.off_pmu;
        let variance = estimate.variance * (1.0 + turns);
        let bias = estimate.drift.abs() / 2.0;
        // Without any sample, the count may still be that of three.
        let above = SIGMAS * (variance + quality.step.powi(2)).sqrt() + quality.step;
        let above = above + bias + quality.lost * estimate.count;
        let unseen = quality.unseen_overhead * estimate.overhead;
        let below = (SIGMAS * variance.sqrt() + bias + unseen).min(estimate.count);
        let mut change = 0.0_f64;
        for count in [estimate.count + above, estimate.count - below] {
            counts[index] = count;
            change = change.max((metric.evaluate(&counts).or(Err(undefined))? - value).abs());
        }
        counts[index] = estimate.count;
        squares += change * change;
    }
    let error = squares.sqrt();
    match error <= value.abs().max(whole.unwrap_or(0.0).abs()) || value == 0.0 && whole == Some(0.0)
    {
        true => Ok(Estimated { value, error }),
        false => Err(Withheld::FewSamples),
    }
}
