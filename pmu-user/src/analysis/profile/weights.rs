//! The sums of a set of samples.

/// Something that is summed for a sampling event, beyond its samples and periods.
#[derive(Clone, Debug, PartialEq)]
pub struct Measure {
    pub title: String,
    pub kind: MeasureKind,
}

/// What the two sums of a [`Measure`] are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MeasureKind {
    /// A counter's deltas, and the samples that had one.
    Counter { is_clock: bool },
    /// The two terms, over the samples that had both: an absent counter must not pass for a low one.
    Ratio { scale: f64, higher_is_better: bool },
    /// The periods of a profile and of its baseline, which each sum this many runs.
    Difference { runs: [usize; 2] },
}

/// The sums of some samples of one event.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights {
    pub samples: u64,
    /// The events, or the nanoseconds, that they stand for.
    pub period: u64,
    /// The sum of the periods' squares, which tells the sampling noise.
    squares: f64,
    /// Two sums for each of the event's measures. Those at the end may be left out while they are 0.
    pairs: Box<[[u64; 2]]>,
}

impl Weights {
    /// Adds `samples` that together stand for `period`.
    pub(super) fn add_samples(&mut self, samples: u64, period: u64) {
        self.add(&Self {
            samples,
            period,
            squares: (period as f64).powi(2) / samples.max(1) as f64,
            pairs: Box::default(),
        });
    }

    /// Adds to the sums of the measure at `index`.
    pub(super) fn add_pair(&mut self, index: usize, [a, b]: [u64; 2]) {
        if self.pairs.len() <= index {
            let zeros = std::iter::repeat([0; 2]);
            let pairs = self.pairs.iter().copied().chain(zeros);
            self.pairs = pairs.take(index + 1).collect();
        }
        let sums = &mut self.pairs[index];
        *sums = [sums[0].saturating_add(a), sums[1].saturating_add(b)];
    }

    pub fn add(&mut self, other: &Self) {
        self.add_mapped(other, |index| index);
    }

    /// Adds weights whose measures are in another order. `place` turns theirs into ours.
    pub(super) fn add_mapped(&mut self, other: &Self, place: impl Fn(usize) -> usize) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period = self.period.saturating_add(other.period);
        self.squares += other.squares;
        // The last first, so that the sums grow only once.
        for (index, &pair) in other.pairs.iter().enumerate().rev() {
            self.add_pair(place(index), pair);
        }
    }

    /// The period that samples would need, if all had the same, to be as noisy as these.
    pub fn typical_period(&self) -> Option<f64> {
        (self.period > 0).then(|| self.squares / self.period as f64)
    }

    /// The sum of the counter at `index`, unless no sample had it.
    pub fn counter(&self, index: usize) -> Option<u64> {
        let &[sum, samples] = self.pairs.get(index)?;
        (samples > 0).then_some(sum)
    }

    /// The value of the measure at `index`, unless it is absent or divides by zero.
    pub fn value(&self, index: usize, measure: &Measure) -> Option<f64> {
        let &[above, below] = self.pairs.get(index)?;
        let (above, below) = (above as f64, below as f64);
        match measure.kind {
            MeasureKind::Difference { runs } => {
                Some(above / runs[0] as f64 - below / runs[1] as f64)
            }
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
