//! How likely a difference is to come from sampling, or from what varies between runs.

use special::{Beta, Error};

/// The chance that two sets of equal runs have any significant change.
const FALSE_ALARMS: f64 = 0.01;
/// Beyond this, Student's distribution is as good as normal.
const MOST_FREEDOM: f64 = 200.0;

/// One amount over the runs of one side.
#[derive(Clone, Copy, Debug)]
pub struct RunStats {
    pub runs: f64,
    pub mean: f64,
    /// The sum of the runs' squared distances from the mean.
    pub squares: f64,
    /// What one sample adds to the amount; 0 if the amount does not come in steps.
    pub period: f64,
}

impl RunStats {
    pub fn new(amounts: &[f64], period: f64) -> Self {
        let runs = amounts.len() as f64;
        let mean = amounts.iter().sum::<f64>() / runs;
        Self {
            runs,
            mean,
            squares: amounts.iter().map(|amount| (amount - mean).powi(2)).sum(),
            period,
        }
    }
}

/// One amount in the old runs, and in the new.
#[derive(Clone, Copy, Debug)]
pub struct OldAndNew {
    pub sides: [RunStats; 2],
}

/// Noise that all functions share, as when the whole machine is slower in one run.
#[derive(Clone, Copy, Debug, Default)]
pub struct SharedNoise {
    /// A run's variance beyond that of sampling, over the square of the amount.
    relative_variance: f64,
}

impl SharedNoise {
    pub fn of(pairs: &[OldAndNew]) -> Self {
        let pairs = pairs.iter().filter(|pair| pair.freedom() > 0.0);
        let excess = (pairs.clone()).map(|pair| pair.run_variance() - pair.sampling_variance());
        let squares = pairs.map(|pair| pair.mean().powi(2));
        // `max` also turns the NaN of no pairs into 0.
        let relative_variance = (excess.sum::<f64>() / squares.sum::<f64>()).max(0.0);
        Self { relative_variance }
    }
}

impl OldAndNew {
    /// The chance of a difference this large if nothing changed.
    pub fn p_value(&self, shared: SharedNoise) -> f64 {
        let [old, new] = self.sides;
        if old.mean == new.mean {
            1.0
        } else if self.freedom() > 0.0 {
            self.by_sampling().max(self.by_spread(shared))
        } else {
            self.by_sampling()
        }
    }

    /// If nothing changed, each sample falls to a side by that side's rate. This is the G-test of
    /// that split, with half a sample's correction for continuity.
    fn by_sampling(&self) -> f64 {
        if self.sides.iter().any(|side| side.period <= 0.0) {
            return 0.0;
        }
        let rates = self.sides.map(|side| side.runs / side.period);
        let seen = self.sides.map(|side| side.mean * side.runs / side.period);
        let g = seen.into_iter().zip(rates).map(|(samples, rate)| {
            let expected = (seen[0] + seen[1]) * rate / (rates[0] + rates[1]);
            let samples = samples + (expected - samples).clamp(-0.5, 0.5);
            2.0 * samples * (samples / expected).ln()
        });
        (g.sum::<f64>().max(0.0) / 2.0).sqrt().compl_error()
    }

    /// Student's t-test. A few runs tell a variance poorly, but the part that comes from sampling
    /// is known, so only the rest costs degrees of freedom (by Satterthwaite's rule).
    fn by_spread(&self, shared: SharedNoise) -> f64 {
        let [old, new] = self.sides;
        let sampling = self.sampling_variance();
        let shared = shared.relative_variance * self.mean().powi(2);
        let estimated = (self.run_variance() - sampling).max(shared);
        let variance = sampling + estimated;
        let freedom = (self.freedom() * (variance / estimated).powi(2)).min(MOST_FREEDOM);
        let t_squared =
            (new.mean - old.mean).powi(2) / variance / (1.0 / old.runs + 1.0 / new.runs);
        let (half, x) = (freedom / 2.0, freedom / (freedom + t_squared.max(0.0)));
        x.inc_beta(half, 0.5, half.ln_beta(0.5))
    }

    fn freedom(&self) -> f64 {
        self.sides[0].runs + self.sides[1].runs - 2.0
    }

    fn over_runs(&self, of: fn(&RunStats) -> f64) -> f64 {
        let [old, new] = &self.sides;
        (of(old) * old.runs + of(new) * new.runs) / (old.runs + new.runs)
    }

    fn mean(&self) -> f64 {
        self.over_runs(|side| side.mean)
    }

    fn sampling_variance(&self) -> f64 {
        self.over_runs(|side| side.mean * side.period)
    }

    fn run_variance(&self) -> f64 {
        (self.sides[0].squares + self.sides[1].squares) / self.freedom()
    }
}

/// The largest p-value that is significant among these, by Holm's rule: the more amounts are
/// compared, the more of them differ by chance.
pub fn significance_level(mut p_values: Vec<f64>) -> f64 {
    p_values.sort_by(f64::total_cmp);
    let left = (1..=p_values.len()).rev();
    let passes = |&(p, left): &(f64, usize)| p * left as f64 <= FALSE_ALARMS;
    let last = p_values.into_iter().zip(left).take_while(passes).last();
    last.map_or(-1.0, |(p, _)| p)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn p_value(old: &[f64], new: &[f64], period: f64) -> f64 {
        let sides = [old, new].map(|amounts| RunStats::new(amounts, period));
        OldAndNew { sides }.p_value(SharedNoise::default())
    }

    /// Student's t of 2.776 with 4 degrees of freedom has 5%, and 70 heads in 100 tosses 7.85e-5.
    #[test]
    fn p_values_are_those_of_the_tables() {
        let apart = 2.776 * (2.0_f64 / 3.0).sqrt();
        let student = p_value(
            &[9.0, 10.0, 11.0],
            &[9.0, 10.0, 11.0].map(|x| x + apart),
            0.0,
        );
        assert!((student - 0.05).abs() < 1e-4, "{student}");
        let binomial = p_value(&[300.0], &[700.0], 10.0);
        assert!((binomial / 7.85e-5 - 1.0).abs() < 0.1, "{binomial}");
    }
}
