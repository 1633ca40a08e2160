//! The result of a comparison, and what counts as a regression in it.

use serde::Serialize;

use super::noise::OldAndNew;
use crate::analysis::profile::CodeLabel;
use crate::diagnostic::{Diagnostic, DiagnosticKind};

/// Two sets of runs, event by event.
#[derive(Debug)]
pub struct Comparison {
    /// The old, then the new.
    pub runs: [usize; 2],
    pub events: Vec<EventChange>,
    pub diagnostics: Vec<Diagnostic>,
}

/// One event's total and, if it was sampled, its functions.
#[derive(Debug, Serialize)]
pub struct EventChange {
    pub event: String,
    /// The CPU, thread or cgroup that a count is of.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub part: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub unit: String,
    #[serde(flatten)]
    pub total: Change,
    /// The significant ones first, each kind by the size of its difference.
    pub rows: Vec<FunctionChange>,
}

/// The samples in one function's own code.
#[derive(Debug, Serialize)]
pub struct FunctionChange {
    #[serde(flatten)]
    pub code: CodeLabel,
    #[serde(flatten)]
    pub change: Change,
}

/// One amount, before and after.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change {
    pub old: Amount,
    pub new: Amount,
    /// Of the old amount, unless that is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_percent: Option<f64>,
    /// Whether it is beyond noise, if anything tells the noise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub significant: Option<bool>,
}

/// The mean of one side's runs.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub enum Amount {
    Sampled { samples: u64, period: u64 },
    Counted { value: f64 },
}

impl Amount {
    pub fn value(self) -> f64 {
        match self {
            Self::Sampled { period, .. } => period as f64,
            Self::Counted { value } => value,
        }
    }
}

impl Change {
    pub(super) fn new(
        pair: &OldAndNew,
        [old, new]: [Amount; 2],
        significant: Option<bool>,
    ) -> Self {
        let [before, after] = pair.sides.map(|side| side.mean);
        Self {
            old,
            new,
            change_percent: (before > 0.0).then(|| 100.0 * (after - before) / before),
            significant,
        }
    }

    pub fn difference(&self) -> f64 {
        self.new.value() - self.old.value()
    }

    /// What was not there before is set against `whole`.
    fn grew_beyond(&self, percent: f64, whole: Amount) -> bool {
        let of_whole = 100.0 * self.difference() / whole.value();
        self.significant != Some(false) && self.change_percent.unwrap_or(of_whole) > percent
    }
}

impl Comparison {
    pub(super) fn new(
        runs: [usize; 2],
        events: Vec<EventChange>,
        mut diagnostics: Vec<Diagnostic>,
    ) -> Self {
        if runs == [1, 1] {
            let cause = "with one run of each side, run-to-run noise is unknown";
            let unknown = Diagnostic::new(DiagnosticKind::File, cause);
            diagnostics.push(unknown.fix("give several, as in `pmu diff a1,a2,a3 b1,b2,b3`"));
        }
        Self {
            runs,
            events,
            diagnostics,
        }
    }

    /// Tells of the totals that grew by more than `percent`, and are no regression only for noise.
    pub fn point_out_doubts(&mut self, percent: f64) {
        for EventChange { event, total, .. } in &self.events {
            if total.significant == Some(false) && total.change_percent > Some(percent) {
                let cause = format!("it grew by more than {percent}%, but within noise");
                let doubt = Diagnostic::new(DiagnosticKind::Event, cause).about(event);
                self.diagnostics
                    .push(doubt.fix("more or longer runs would tell"));
            }
        }
    }

    /// The totals and functions that grew by more than `percent`, and not within noise.
    pub fn regressions(
        &self,
        percent: f64,
    ) -> impl Iterator<Item = (&EventChange, Option<&CodeLabel>, &Change)> {
        let changes = self.events.iter().flat_map(|event| {
            let rows = (event.rows.iter()).map(move |row| (event, Some(&row.code), &row.change));
            [(event, None, &event.total)].into_iter().chain(rows)
        });
        changes.filter(move |(event, _, change)| change.grew_beyond(percent, event.total.old))
    }
}

/// Says that an event is left out.
pub(super) fn not_in_every_run(event: &str) -> Diagnostic {
    let cause = "not every run has it whole, so it is not compared";
    Diagnostic::new(DiagnosticKind::Event, cause).about(event)
}
