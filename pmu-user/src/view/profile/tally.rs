//! The sums of a set of samples.

use super::ratio::{Ratio, Term, ratios};
use crate::record::{Absence, EventInfo, Sample};

/// What is summed for one sampling event, beyond its own count.
#[derive(Clone, Debug, Default)]
pub struct Measures {
    /// The names of the counters.
    pub counters: Vec<String>,
    pub ratios: Vec<Ratio>,
}

impl Measures {
    pub(super) fn new(sampled: &EventInfo, counters: &[EventInfo]) -> Self {
        Self {
            counters: counters
                .iter()
                .map(|counter| counter.name.clone())
                .collect(),
            ratios: ratios(sampled, counters),
        }
    }
}

/// The sums of some samples of one event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub samples: u64,
    /// The events that they stand for. A sample without a period stands for one.
    pub period: u64,
    /// For each counter, its sum and the samples that had it. Then for each ratio, its two terms
    /// over the samples that had both, so that an absent counter does not pass for a low one.
    pairs: Box<[[u64; 2]]>,
}

impl Tally {
    pub(super) fn count(&mut self, sample: &Sample, measures: &Measures) {
        let period = sample.period.unwrap_or(1);
        self.samples += 1;
        self.period = self.period.saturating_add(period);
        if sample.counters.is_empty() {
            return;
        }
        let value = |term| match term {
            Term::Period => Some(period),
            Term::Counter(index) => match sample.counters.get(index)? {
                Ok(delta) => Some(*delta),
                // The next sample has the amount, so this one's period still belongs in a ratio.
                Err(Absence::Switching) => Some(0),
                Err(_) => None,
            },
        };
        let counters = (0..measures.counters.len()).map(|index| {
            let delta = sample.counters.get(index)?.ok()?;
            Some([delta, 1])
        });
        let terms = measures.ratios.iter().map(|ratio| ratio.terms);
        let ratios = terms.map(|[above, below]| Some([value(above)?, value(below)?]));
        let len = measures.counters.len() + measures.ratios.len();
        self.add_pairs(len, counters.chain(ratios).map(Option::unwrap_or_default));
    }

    pub fn add(&mut self, other: &Self) {
        self.samples += other.samples;
        self.period = self.period.saturating_add(other.period);
        self.add_pairs(other.pairs.len(), other.pairs.iter().copied());
    }

    fn add_pairs(&mut self, len: usize, pairs: impl Iterator<Item = [u64; 2]>) {
        if self.pairs.len() < len {
            self.pairs = vec![[0; 2]; len].into();
        }
        for (sums, [a, b]) in self.pairs.iter_mut().zip(pairs) {
            *sums = [sums[0].saturating_add(a), sums[1].saturating_add(b)];
        }
    }

    /// The sum of each counter, unless no sample had it.
    pub fn counters(&self, measures: &Measures) -> impl Iterator<Item = Option<u64>> {
        (0..measures.counters.len()).map(|index| {
            let &[sum, samples] = self.pairs.get(index)?;
            (samples > 0).then_some(sum)
        })
    }

    /// The value of each ratio, unless its divisor is absent or zero.
    pub fn ratios(&self, measures: &Measures) -> impl Iterator<Item = Option<f64>> {
        let places = measures.counters.len()..;
        measures.ratios.iter().zip(places).map(|(ratio, place)| {
            let &[above, below] = self.pairs.get(place)?;
            (below > 0).then(|| above as f64 * ratio.scale / below as f64)
        })
    }
}

/// `part` as a percentage of `whole`.
pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Delta;
    use crate::view::profile::fixture::event;

    /// The IPC of samples of 100 cycles each that have these counts of instructions.
    fn ipc(instructions: &[Delta]) -> Option<f64> {
        let measures = Measures::new(&event("cycles"), &[event("instructions")]);
        let mut tally = Tally::default();
        for &delta in instructions {
            let sample = Sample {
                period: Some(100),
                counters: vec![delta],
                ..Sample::default()
            };
            tally.count(&sample, &measures);
        }
        tally.ratios(&measures).next().unwrap()
    }

    /// An absent count neither lowers a ratio nor shows as zero, and a late one does not raise it.
    #[test]
    fn absent_counts_do_not_bend_a_ratio() {
        assert_eq!(ipc(&[Ok(200), Err(Absence::OffPmu)]), Some(2.0));
        assert_eq!(ipc(&[Err(Absence::Unwatched)]), None);
        assert_eq!(ipc(&[Err(Absence::Switching), Ok(400)]), Some(2.0));
    }
}
