//! The sums of a set of samples.

use std::num::NonZeroU32;
use std::sync::Arc;

use super::estimate::{Estimate, Estimated, Withheld};
use crate::event::metric::SampledMetric;

/// Something that is summed for a sampling event, beyond its samples and periods.
#[derive(Clone, Debug, PartialEq)]
pub struct Measure {
    pub title: String,
    pub kind: MeasureKind,
    /// The names of the counters that it is made of.
    pub(super) counters: Vec<String>,
    /// What `-M` takes to sample for it.
    pub(super) as_metric: Option<String>,
    /// For [`MeasureKind::Metric`].
    pub(super) metric: Option<Arc<BoundMetric>>,
}

/// A metric, and for each of its inputs the names of the profile's events that add up to it.
#[derive(Debug, PartialEq)]
pub struct BoundMetric {
    pub metric: SampledMetric,
    pub events: Vec<Vec<String>>,
}

impl Measure {
    pub(super) fn new(title: &str, kind: MeasureKind) -> Self {
        Self {
            title: title.into(),
            kind,
            counters: Vec::new(),
            as_metric: None,
            metric: None,
        }
    }

    /// That of a metric, or else none.
    pub fn unit(&self) -> &str {
        self.metric.as_ref().map_or("", |bound| &bound.metric.unit)
    }
}

/// What the two sums of a [`Measure`] are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MeasureKind {
    /// A counter's deltas, and the samples that had one.
    Counter { is_clock: bool },
    /// The two terms, over the samples that had both: an absent counter must not pass for a low one.
    Ratio { scale: f64, higher_is_better: bool },
    /// None: it is a formula over the estimated counts of several events.
    Metric { higher_is_better: bool },
    /// The periods of a profile and of its baseline, which each sum this many runs.
    Difference { runs: [usize; 2] },
}

/// What stands in place of a measure's sums.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    Withheld(Withheld),
    Metric(Result<Estimated, Withheld>),
}

/// The [`Figure`]s of some samples, by measure.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdicts(Vec<Option<Figure>>);

impl Verdicts {
    pub(super) fn get(&self, index: usize) -> Option<Figure> {
        *self.0.get(index)?
    }

    pub(super) fn set(&mut self, index: usize, figure: Figure) {
        self.0.resize(self.0.len().max(index + 1), None);
        self.0[index] = Some(figure);
    }
}

/// Where a profile keeps the [`Weights`] of an event, a task and a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place(NonZeroU32);

impl Place {
    pub(super) fn new(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub(super) fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// The sums of some samples of one event.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights {
    pub samples: u64,
    /// The events, or the nanoseconds, that they stand for.
    pub period: u64,
    /// The sum of the periods' squares, which tells the sampling noise.
    squares: f64,
    /// Apart, as most profiles have no measures and many stacks.
    measured: Option<Box<Measured>>,
}

/// What [`Weights`] hold for measures.
#[derive(Clone, Debug, Default, PartialEq)]
struct Measured {
    /// Two sums for each of the event's measures. Those at the end may be left out while they are 0.
    pairs: Box<[[u64; 2]]>,
    /// Only in a profile that has metrics.
    estimate: Estimate,
    /// They hold for just these samples, so a sum has none.
    verdicts: Verdicts,
}

impl Weights {
    /// Adds `samples` that together stand for `period`.
    pub(super) fn add_samples(&mut self, samples: u64, period: u64) {
        self.add(&Self {
            samples,
            period,
            squares: (period as f64).powi(2) / samples.max(1) as f64,
            ..Self::default()
        });
    }

    /// Adds to the sums of the measure at `index`.
    pub(super) fn add_pair(&mut self, index: usize, [a, b]: [u64; 2]) {
        let pairs = &mut self.measured.get_or_insert_default().pairs;
        if pairs.len() <= index {
            let zeros = std::iter::repeat([0; 2]);
            *pairs = pairs.iter().copied().chain(zeros).take(index + 1).collect();
        }
        let sums = &mut pairs[index];
        *sums = [sums[0].saturating_add(a), sums[1].saturating_add(b)];
    }

    pub(super) fn take_pair(&mut self, index: usize) -> [u64; 2] {
        let sums = (self.measured.as_mut()).and_then(|measured| measured.pairs.get_mut(index));
        sums.map_or([0; 2], std::mem::take)
    }

    fn pairs(&self) -> &[[u64; 2]] {
        (self.measured.as_ref()).map_or(&[], |measured| &measured.pairs)
    }

    fn verdict(&self, index: usize) -> Option<Figure> {
        self.measured.as_ref()?.verdicts.get(index)
    }

    pub(super) fn estimate(&self) -> Estimate {
        (self.measured.as_ref()).map_or_else(Estimate::default, |measured| measured.estimate)
    }

    pub(super) fn estimate_mut(&mut self) -> &mut Estimate {
        &mut self.measured.get_or_insert_default().estimate
    }

    /// Takes what [`Profile::judge`](super::Profile::judge) found of these samples.
    pub fn settle(&mut self, verdicts: Verdicts) {
        self.measured.get_or_insert_default().verdicts = verdicts;
    }

    /// Whether any sample had the measure at `index`.
    pub(super) fn has(&self, index: usize) -> bool {
        self.pairs().get(index).is_some_and(|&sums| sums != [0; 2])
    }

    /// Why the measure at `index` is left out, though the samples had it.
    pub fn withheld(&self, index: usize) -> Option<Withheld> {
        match self.verdict(index)? {
            Figure::Withheld(cause) => self.has(index).then_some(cause),
            Figure::Metric(estimated) => estimated.err(),
        }
    }

    /// The metric at `index`, unless it is withheld.
    pub fn metric(&self, index: usize) -> Option<Estimated> {
        match self.verdict(index)? {
            Figure::Metric(estimated) => estimated.ok(),
            Figure::Withheld(_) => None,
        }
    }

    /// Estimates the event's count, given what each event of the periods stands for.
    pub(super) fn scale_estimate(&mut self, scale: f64, is_exact: bool) {
        let Estimate {
            drift, overhead, ..
        } = self.estimate();
        // The samples that are left out add no noise.
        let kept = 1.0 - overhead / self.period.max(1) as f64;
        *self.estimate_mut() = Estimate {
            samples: self.samples,
            count: (self.period as f64 - overhead) * scale,
            variance: if is_exact { 0.0 } else { self.squares } * kept * scale * scale,
            drift: drift * scale,
            overhead: overhead * scale,
        };
    }

    pub fn add(&mut self, other: &Self) {
        self.add_mapped(other, |index| index);
    }

    /// Adds weights whose measures are in another order. `place` turns theirs into ours.
    pub(super) fn add_mapped(&mut self, other: &Self, place: impl Fn(usize) -> usize) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period = self.period.saturating_add(other.period);
        self.squares += other.squares;
        if let Some(theirs) = &other.measured {
            self.estimate_mut().add(&theirs.estimate);
        }
        // The last first, so that the sums grow only once.
        for (index, &pair) in other.pairs().iter().enumerate().rev() {
            self.add_pair(place(index), pair);
        }
    }

    /// The period that samples would need, if all had the same, to be as noisy as these.
    pub fn typical_period(&self) -> Option<f64> {
        (self.period > 0).then(|| self.squares / self.period as f64)
    }

    /// The sum of the counter at `index`, unless no sample had it or it is withheld.
    pub fn counter(&self, index: usize) -> Option<u64> {
        let &[sum, samples] = self.pairs().get(index)?;
        (samples > 0 && self.verdict(index).is_none()).then_some(sum)
    }

    /// The value of the measure at `index`, unless it is absent or divides by zero.
    pub fn value(&self, index: usize, measure: &Measure) -> Option<f64> {
        if self.verdict(index).is_some() {
            return self.metric(index).map(|metric| metric.value);
        }
        let &[above, below] = self.pairs().get(index)?;
        let (above, below) = (above as f64, below as f64);
        match measure.kind {
            MeasureKind::Difference { runs } => {
                Some(above / runs[0] as f64 - below / runs[1] as f64)
            }
            MeasureKind::Metric { .. } => None,
            _ if below == 0.0 => None,
            MeasureKind::Counter { .. } => Some(above),
            MeasureKind::Ratio { scale, .. } => Some(above * scale / below),
        }
    }
}

/// `part` as a percentage of `whole`.
pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}
