//! Seeded runs of a made-up program, whose 40 functions each take a little less than the last.

use super::*;
use crate::analysis::Caveats;
use crate::analysis::profile::{CodeLabel, Profile};

/// splitmix64.
struct Random(u64);

impl Random {
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) >> 11) as f64 / (1_u64 << 53) as f64
    }

    fn normal(&mut self) -> f64 {
        (0..12).map(|_| self.uniform()).sum::<f64>() - 6.0
    }

    fn poisson(&mut self, mean: f64) -> u64 {
        if mean > 50.0 {
            return (mean + mean.sqrt() * self.normal()).round() as u64;
        }
        let (mut count, mut product) = (0, self.uniform());
        while product > (-mean).exp() {
            (count, product) = (count + 1, product * self.uniform());
        }
        count
    }
}

#[derive(Clone, Copy)]
struct Build {
    path: &'static str,
    runs: usize,
    period: u64,
    /// How much the work of a whole run varies, and that of each function on its own.
    noise: [f64; 2],
    /// The factor on the work of `f1`.
    growth: f64,
    has_symbols: bool,
}

const OLD: Build = Build {
    path: "/old/app-1",
    runs: 1,
    period: 1000,
    noise: [0.0; 2],
    growth: 1.0,
    has_symbols: true,
};

impl Build {
    fn record(&self, random: &mut Random) -> Profile {
        let whole = 1.0 + self.noise[0] * random.normal();
        Profile::flat((0..40).filter_map(|index| {
            let own = 1.0 + self.noise[1] * random.normal();
            let growth = if index == 1 { self.growth } else { 1.0 };
            let work = 3e6 * 0.8_f64.powi(index) * whole * own * growth;
            let samples = random.poisson(work / self.period as f64);
            let code = CodeLabel {
                symbol: self.has_symbols.then(|| format!("f{index}")),
                dso: Some(self.path.into()),
                ..CodeLabel::default()
            };
            (samples > 0).then_some((code, samples, samples * self.period))
        }))
    }
}

fn compare(old: Build, new: Build, seed: u64) -> Comparison {
    let mut random = Random(seed);
    let path = "/new/app-2";
    let sides = [old, Build { path, ..new }]
        .map(|build| Vec::from_iter((0..build.runs).map(|_| build.record(&mut random))));
    compare_recordings(sides, Vec::new()).unwrap().0
}

fn named(comparison: &Comparison) -> Vec<Option<&str>> {
    let rows = comparison.events[0].rows.iter();
    let significant = rows.filter(|row| row.change.significant == Some(true));
    significant.map(|row| row.code.symbol.as_deref()).collect()
}

/// Whatever the noise, the periods and the number of runs, at most 5 of 100 equal pairs differ.
#[test]
fn equal_runs_rarely_raise_an_alarm() {
    let noisy = |runs, noise| Build { runs, noise, ..OLD };
    let period = 50_000;
    let cases = [
        (OLD, OLD),
        (OLD, Build { period, ..OLD }),
        (noisy(2, [0.0, 0.1]), noisy(2, [0.0, 0.1])),
        (noisy(3, [0.1, 0.02]), noisy(3, [0.1, 0.02])),
        (noisy(5, [0.03, 0.05]), noisy(1, [0.03, 0.05])),
    ];
    let alarms = cases.map(|(old, new)| {
        let is_alarm = |&seed: &u64| {
            let comparison = compare(old, new, seed);
            comparison.events[0].total.significant == Some(true) || !named(&comparison).is_empty()
        };
        (0..100).filter(is_alarm).count()
    });
    println!("alarms in 100 pairs: {alarms:?}");
    assert!(alarms.iter().all(|&alarms| alarms <= 5), "{alarms:?}");
}

/// A function that does a quarter more is found in a build of another name, and no other is named.
#[test]
fn a_quarter_more_work_is_found() {
    let found = [(1, [0.0; 2]), (3, [0.0; 2]), (5, [0.02, 0.02])].map(|(runs, noise)| {
        let old = Build { runs, noise, ..OLD };
        let growth = 1.25;
        let is_right =
            |&seed: &u64| named(&compare(old, Build { growth, ..old }, seed)) == [Some("f1")];
        (0..100).filter(is_right).count()
    });
    println!("right in 100 pairs: {found:?}");
    assert!(found.iter().all(|&found| found >= 95), "{found:?}");
}

/// Amounts that lack more than a twentieth of their samples are not compared.
#[test]
fn heavy_loss_is_refused() {
    let checked = [5, 6].map(|count| {
        let mut caveats = Caveats::default();
        (caveats.summary.samples, caveats.summary.lost) = (100 - count, count);
        check_whole("a", &caveats).is_ok()
    });
    assert_eq!(checked, [true, false]);
}

/// The functions of a build whose symbols are missing do not pass for gone.
#[test]
fn a_library_without_symbols_is_compared_whole() {
    let has_symbols = false;
    let comparison = compare(OLD, Build { has_symbols, ..OLD }, 1);
    assert_eq!(
        (comparison.events[0].rows.len(), named(&comparison).len()),
        (1, 0)
    );
    assert!(comparison.diagnostics[0].cause.contains("as a whole"));
}
