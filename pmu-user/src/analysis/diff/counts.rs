//! The output of `stat -j`, pmu's or perf's, compared event by event.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde_json::Value;

use super::comparison::{Amount, Change, Comparison, EventChange, not_in_every_run};
use super::noise::{OldAndNew, RunStats, SharedNoise, significance_level};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::error::Refusal;

/// What marks a line as a count.
const VALUE: &str = "\"counter-value\"";
/// The keys that say what part of the target a line is about.
const PARTS: [&str; 8] = [
    "cpu", "core", "cache", "die", "node", "socket", "thread", "cgroup",
];
/// perf does not say how often `-r` ran.
const ASSUMED_REPEATS: f64 = 3.0;

/// What one line counts.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Counted {
    event: String,
    part: String,
    unit: String,
}

/// What one line says.
#[derive(Clone, Copy)]
struct LineValue {
    /// `None` if it is absent, or misses a part of the run.
    value: Option<f64>,
    is_scaled: bool,
    /// With `-r`: the standard error as a fraction of the value, and the number of runs.
    repeats: Option<(f64, f64)>,
}

/// The counts of one side's runs.
#[derive(Default)]
pub struct Counts {
    runs: usize,
    lines: IndexMap<Counted, Vec<LineValue>, FxBuildHasher>,
}

impl Counts {
    /// Whether the start of a file looks like `stat -j`'s.
    pub fn is_in(start: &[u8]) -> bool {
        !start.contains(&0) && String::from_utf8_lossy(start).contains(VALUE)
    }

    /// Adds a file, which has several runs if they were appended. Other output in it is passed over.
    pub fn add(&mut self, name: &str, text: &str) -> Result<(), Refusal> {
        let refuse = |rule: String| Refusal::new(name, rule, "make it with `pmu stat -j -o FILE`");
        let mut file: IndexMap<_, Vec<_>, FxBuildHasher> = IndexMap::default();
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        for (number, line) in lines.filter(|(_, line)| line.contains(VALUE)) {
            let object: Value = serde_json::from_str(line)
                .map_err(|_| refuse(format!("line {number} is not a JSON object")))?;
            if object.get("interval").is_some() {
                return Err(refuse("it has the intervals of -I, and no totals".into()));
            }
            if let Some((counted, value)) = read_line(&object) {
                file.entry(counted).or_default().push(value);
            }
        }
        let runs = file.values().map(Vec::len).min();
        let runs = runs.ok_or_else(|| refuse("it has no counts".into()))?;
        for (counted, values) in file {
            if values.len() % runs != 0 {
                return Err(refuse(format!(
                    "only some of its runs count {}",
                    counted.event
                )));
            }
            // Metrics that share an event each print a line for it.
            let each_run = values.iter().step_by(values.len() / runs);
            self.lines.entry(counted).or_default().extend(each_run);
        }
        self.runs += runs;
        Ok(())
    }

    /// `None` unless every run has a value.
    fn side(&self, counted: &Counted) -> Option<RunStats> {
        let lines = self
            .lines
            .get(counted)
            .filter(|all| all.len() == self.runs)?;
        let values: Option<Vec<_>> = lines.iter().map(|line| line.value).collect();
        // A few events more or fewer are chance, as samples are.
        let mut side = RunStats::new(&values?, counted.unit.is_empty().into());
        if let Some((error, runs)) = lines[0].repeats.filter(|_| self.runs == 1) {
            side.runs = runs;
            side.squares = (error * side.mean).powi(2) * runs * (runs - 1.0);
        }
        Some(side)
    }
}

fn read_line(object: &Value) -> Option<(Counted, LineValue)> {
    let text = |key: &str| object[key].as_str();
    let number = |key: &str| {
        let number = object[key]
            .as_f64()
            .or_else(|| text(key)?.trim().parse().ok());
        number.filter(|number| (0.0..1e30).contains(number))
    };
    let parts = (PARTS.iter()).filter_map(|key| Some(format!("{key} {}", text(key)?)));
    let counted = Counted {
        event: text("event")?.into(),
        part: Vec::from_iter(parts).join(", "),
        unit: text("unit").unwrap_or_default().into(),
    };
    let runs = number("runs").unwrap_or(ASSUMED_REPEATS).max(1.0);
    let value = LineValue {
        value: number("counter-value").filter(|_| text("status") != Some("partial")),
        is_scaled: number("pcnt-running").is_some_and(|percent| percent < 100.0),
        repeats: number("variance").map(|percent| (percent / 100.0, runs)),
    };
    Some((counted, value))
}

pub fn compare_counts([old, new]: &[Counts; 2]) -> Result<Comparison, Refusal> {
    let (mut pairs, mut diagnostics) = (Vec::new(), Vec::new());
    let only_new = (new.lines.keys()).filter(|counted| !old.lines.contains_key(*counted));
    for counted in old.lines.keys().chain(only_new) {
        let name = [&*counted.event, &counted.part].join(" ");
        let lines = [old, new].map(|counts| counts.lines.get(counted));
        let mut lines = lines.into_iter().flatten().flatten();
        if let Some(sides) = old.side(counted).zip(new.side(counted)) {
            pairs.push((
                counted,
                OldAndNew {
                    sides: sides.into(),
                },
            ));
            if lines.any(|line| line.is_scaled) {
                let cause = "it was multiplexed, so its counts are estimates";
                let scaled = Diagnostic::new(DiagnosticKind::Scheduling, cause);
                diagnostics.push(scaled.about(name.trim()));
            }
        } else {
            diagnostics.push(not_in_every_run(name.trim()));
        }
    }
    let Some((_, first)) = pairs.first() else {
        let rule = "they share no event that has a whole count";
        return Err(Refusal::new(
            "the files",
            rule,
            "count the same events in each",
        ));
    };
    let runs = first.sides.map(|side| side.runs as usize);
    let p_value = |pair: &OldAndNew| pair.p_value(SharedNoise::default());
    let level = significance_level(pairs.iter().map(|(_, pair)| p_value(pair)).collect());
    let events = pairs.iter().map(|(counted, pair)| {
        // Exact counts nearly always differ, and one run of each cannot tell if that means anything.
        let significant = Some(p_value(pair) <= level).filter(|&beyond| !beyond || runs != [1, 1]);
        let amounts = pair.sides.map(|side| Amount::Counted { value: side.mean });
        EventChange {
            event: counted.event.clone(),
            part: counted.part.clone(),
            unit: counted.unit.clone(),
            total: Change::new(pair, amounts, significant),
            rows: Vec::new(),
        }
    });
    Ok(Comparison::new(runs, events.collect(), diagnostics))
}
