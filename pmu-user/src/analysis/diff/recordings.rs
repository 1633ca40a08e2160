//! Recordings compared function by function.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::comparison::{
    Amount, Change, Comparison, EventChange, FunctionChange, not_in_every_run,
};
use super::matching::match_functions;
use super::noise::{OldAndNew, RunStats, SharedNoise, significance_level};
use crate::analysis::caveats::Caveats;
use crate::analysis::profile::{CodeLabel, Profile, Weights, percent};
use crate::diagnostic::Diagnostic;
use crate::error::Refusal;

/// A recording that lacks more of its samples cannot be compared.
const MOST_MISSING_PERCENT: f64 = 5.0;
/// A function with fewer samples in all runs together is not tested, and so costs the rest nothing.
const LEAST_SAMPLES: u64 = 10;

/// The runs of each side, with the same function under the same label.
pub struct Profiles([Vec<Profile>; 2]);

impl Profiles {
    /// The new less the old, with the new side's weights; then the other way round.
    pub fn subtracted(&self) -> [Profile; 2] {
        let [old_runs, new_runs] = self.0.each_ref().map(Vec::len);
        let [old, new] = self.0.each_ref().map(|runs| {
            let mut sum = runs[0].clone();
            runs[1..].iter().for_each(|run| sum.merge(run));
            sum
        });
        [
            new.subtract(&old, "new - old", [new_runs, old_runs]),
            old.subtract(&new, "old - new", [old_runs, new_runs]),
        ]
    }
}

/// Refuses a recording whose amounts fall short for want of samples, and not of work.
pub fn check_whole(name: &str, caveats: &Caveats) -> Result<(), Refusal> {
    let summary = caveats.summary;
    let lost = percent(summary.lost, summary.samples.saturating_add(summary.lost));
    let off_pmu = 100.0 * (1.0 - caveats.least_coverage());
    let (rule, fix) = if let Some(damage) = caveats.damage.first() {
        (damage.to_string(), "record it again")
    } else if lost > MOST_MISSING_PERCENT {
        let rule = format!("{lost:.1}% of its samples were lost");
        (rule, "record it again, with a larger -m or fewer samples")
    } else if off_pmu > MOST_MISSING_PERCENT {
        let rule = format!("an event was off its counter for {off_pmu:.0}% of the time");
        (rule, "record it again, with fewer events")
    } else {
        return Ok(());
    };
    let rule = format!("{rule}, so its amounts cannot be compared");
    Err(Refusal::new(name, rule, fix))
}

/// Each side has at least one run, by symbol and without inlined frames.
pub fn compare_recordings(
    sides: [Vec<Profile>; 2],
    mut diagnostics: Vec<Diagnostic>,
) -> Result<(Comparison, Profiles), Refusal> {
    let (sides, unmatched) = match_functions(sides);
    diagnostics.extend(unmatched);
    let mut sampled = Vec::new();
    for profile in sides.iter().flatten() {
        for name in profile.sampled().map(|id| &*profile.event(id).name) {
            if !sampled.contains(&name) {
                sampled.push(name);
            }
        }
    }
    let mut events = Vec::new();
    for &name in &sampled {
        match EventSums::new(name, &sides) {
            Some(sums) => events.push(sums),
            None => diagnostics.push(not_in_every_run(name)),
        }
    }
    if events.is_empty() {
        let rule = match sampled.join(", ") {
            none if none.is_empty() => "they have no samples".into(),
            names => format!("none of their events is in all of them: {names}"),
        };
        return Err(Refusal::new(
            "the recordings",
            rule,
            "record the same events in each",
        ));
    }
    let tests: Vec<_> = events.iter().map(EventSums::tests).collect();
    let p_values = tests.iter().flatten().filter_map(|test| test.p_value);
    let level = significance_level(p_values.collect());
    let changes = (events.iter().zip(tests)).map(|(event, tests)| event.changes(&tests, level));
    let runs = sides.each_ref().map(Vec::len);
    let comparison = Comparison::new(runs, changes.collect(), diagnostics);
    Ok((comparison, Profiles(sides)))
}

/// The weights of each old run, and of each new one.
type Runs = [Vec<Weights>; 2];

/// One event's weights in every run.
struct EventSums<'a> {
    name: &'a str,
    total: Runs,
    functions: BTreeMap<&'a CodeLabel, Runs>,
}

struct Test {
    pair: OldAndNew,
    amounts: [Amount; 2],
    /// Unless there are too few samples.
    p_value: Option<f64>,
}

impl<'a> EventSums<'a> {
    /// `None` if a run lacks the event.
    fn new(name: &'a str, sides: &'a [Vec<Profile>; 2]) -> Option<Self> {
        let blank = || {
            sides
                .each_ref()
                .map(|runs| vec![Weights::default(); runs.len()])
        };
        let (mut total, mut functions) = (blank(), BTreeMap::new());
        for (side, runs) in sides.iter().enumerate() {
            for (run, profile) in runs.iter().enumerate() {
                for stack in profile.stacks_of(profile.event_named(name)?) {
                    let code = profile.code(stack.frames_or_unknown()[0]);
                    functions.entry(code).or_insert_with(blank)[side][run].add(stack.weights);
                    total[side][run].add(stack.weights);
                }
            }
        }
        Some(Self {
            name,
            total,
            functions,
        })
    }

    /// That of the total, then those of the functions.
    fn tests(&self) -> Vec<Test> {
        // A side without samples would have had the other's periods.
        let [old, new] = self.total.each_ref().map(|runs| sum(runs).typical_period());
        let usual = [old.or(new), new.or(old)].map(|period| period.unwrap_or(1.0));
        let all = || [&self.total].into_iter().chain(self.functions.values());
        let pairs = all().map(|runs| OldAndNew {
            sides: [0, 1].map(|side| {
                let amounts = Vec::from_iter(runs[side].iter().map(|run| run.period as f64));
                // Sampling by frequency starts with short periods, which are no firmer evidence.
                let own = sum(&runs[side]).typical_period().unwrap_or(0.0);
                RunStats::new(&amounts, own.max(usual[side]))
            }),
        });
        let pairs: Vec<_> = pairs.collect();
        let shared = SharedNoise::of(&pairs[1..]);
        let tests = all().zip(pairs).map(|(runs, pair)| {
            let samples: u64 = runs.iter().map(|side| sum(side).samples).sum();
            Test {
                pair,
                amounts: runs.each_ref().map(|side| mean(side)),
                p_value: (samples >= LEAST_SAMPLES).then(|| pair.p_value(shared)),
            }
        });
        tests.collect()
    }

    fn changes(&self, tests: &[Test], level: f64) -> EventChange {
        let change = |test: &Test| {
            let significant = test.p_value.is_some_and(|p| p <= level);
            Change::new(&test.pair, test.amounts, Some(significant))
        };
        let rows = self.functions.keys().zip(&tests[1..]);
        let mut rows = Vec::from_iter(rows.map(|(&code, test)| FunctionChange {
            code: code.clone(),
            change: change(test),
        }));
        rows.sort_by_key(|FunctionChange { change, .. }| {
            Reverse((change.significant, change.difference().abs() as u64))
        });
        EventChange {
            event: self.name.into(),
            part: String::new(),
            unit: String::new(),
            total: change(&tests[0]),
            rows,
        }
    }
}

fn sum(runs: &[Weights]) -> Weights {
    let mut sum = Weights::default();
    runs.iter().for_each(|run| sum.add(run));
    sum
}

fn mean(runs: &[Weights]) -> Amount {
    let (sum, runs) = (sum(runs), runs.len() as u64);
    let rounded = |sum: u64| sum.saturating_add(runs / 2) / runs;
    Amount::Sampled {
        samples: rounded(sum.samples),
        period: rounded(sum.period),
    }
}
