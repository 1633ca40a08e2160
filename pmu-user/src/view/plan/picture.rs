//! The text form of a plan: the events, then each PMU's counters by group.

use std::fmt;

use pmu_common::schedule::Counter;

use super::PlanView;
use crate::event::{Encoding, Event};
use crate::plan::{PinnedBy, PlannedPmu, opened_on};
use crate::view::{Align, Table, printable};

const UNUSED: &str = ".";

impl fmt::Display for PlanView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.events())?;
        // The boxes of one uncore unit are all planned alike, so one picture stands for them.
        let pictures: Vec<_> = self
            .plan
            .pmus
            .iter()
            .map(|pmu| (pmu, self.rows(pmu)))
            .collect();
        let alike = pictures.chunk_by(|(a, rows_a), (b, rows_b)| {
            let same_cells = rows_a
                .iter()
                .map(|row| &row[1..])
                .eq(rows_b.iter().map(|row| &row[1..]));
            a.pmu.family() == b.pmu.family() && a.pmu.cpus == b.pmu.cpus && same_cells
        });
        for pictures in alike {
            let (pmu, rows) = &pictures[0];
            writeln!(f, "\n{}", printable(&self.title(pmu, pictures.len() - 1)))?;
            let counters = shown_counters(pmu, self).map(|counter| counter.to_string());
            let titles = ["Group".to_owned()]
                .into_iter()
                .chain(counters)
                .chain(["Runs".to_owned()]);
            let mut table = Table::new(titles.map(|title| (title, Align::Right)));
            rows.iter().for_each(|row| table.row(row));
            write!(f, "{table}")?;
        }
        for note in self.plan.diagnostics_on(self.cpus) {
            writeln!(f, "\n{}", printable(&note.to_string()))?;
        }
        Ok(())
    }
}

impl PlanView<'_> {
    fn events(&self) -> Table {
        let (left, right) = (Align::Left, Align::Right);
        let mut table = Table::new([
            ("#", right),
            ("Event", left),
            ("PMU", left),
            ("Encoding", left),
            ("Group", right),
            ("Runs", right),
        ]);
        for numbered in self.groups() {
            for event in &numbered.group.events {
                table.row([
                    label(event),
                    format!(
                        "{}{}",
                        event.name,
                        if numbered.is_read { " (read)" } else { "" }
                    ),
                    event.pmu.name.clone(),
                    encoding(event.encoding),
                    numbered.number.to_string(),
                    share(numbered.group.coverage),
                ]);
            }
        }
        table
    }

    fn title(&self, pmu: &PlannedPmu, others: usize) -> String {
        let core = pmu
            .core
            .map(|core| format!(" ({core})"))
            .unwrap_or_default();
        let others = match others {
            0 => String::new(),
            _ => format!(" and {others} more like it"),
        };
        format!(
            "{}{core}{others}, on CPUs {}",
            pmu.pmu.name,
            opened_on(self.machine, &pmu.pmu, self.cpus)
        )
    }

    /// For what was taken already and for each group: its name, its counters and its share.
    fn rows(&self, pmu: &PlannedPmu) -> Vec<Vec<String>> {
        let row = |name: String, on: &dyn Fn(Counter) -> Option<String>, runs: String| {
            let cells =
                shown_counters(pmu, self).map(|counter| on(counter).unwrap_or(UNUSED.to_owned()));
            [name].into_iter().chain(cells).chain([runs]).collect()
        };
        let mut rows = Vec::new();
        if !pmu.taken.is_empty() {
            let holder = |counter| {
                let (_, holder) = pmu.taken.iter().find(|(taken, _)| *taken == counter)?;
                Some(
                    if *holder == PinnedBy::Watchdog {
                        "watchdog"
                    } else {
                        "other"
                    }
                    .to_owned(),
                )
            };
            rows.push(row("taken".to_owned(), &holder, share(1.0)));
        }
        for numbered in self
            .groups()
            .filter(|numbered| numbered.group.pmu.as_ref() == Some(&pmu.pmu))
        {
            let group = numbered.group;
            let event = |counter| {
                let at = group
                    .counters
                    .iter()
                    .position(|given| *given == Some(counter))?;
                Some(label(&group.events[at]))
            };
            rows.push(row(
                numbered.number.to_string(),
                &event,
                share(group.coverage),
            ));
        }
        rows
    }
}

/// Every counter of the PMU, but of the topdown metrics only those in use.
fn shown_counters<'a>(
    pmu: &PlannedPmu,
    view: &'a PlanView,
) -> impl Iterator<Item = Counter> + use<'a> {
    pmu.counters.iter().filter(|&counter| {
        !matches!(counter, Counter::Metric(_))
            || view
                .plan
                .groups
                .iter()
                .any(|group| group.counters.contains(&Some(counter)))
    })
}

/// The number that stands for an event in the pictures.
fn label(event: &Event) -> String {
    (event.entry.0 + 1).to_string()
}

fn encoding(encoding: Encoding) -> String {
    let extra = [("config1", encoding.config1), ("config2", encoding.config2)];
    let extra = extra.iter().filter(|(_, value)| *value != 0);
    let extra: String = extra
        .map(|(name, value)| format!(" {name}={value:#x}"))
        .collect();
    format!(
        "type={} config={:#x}{extra}",
        encoding.type_id, encoding.config
    )
}

/// Only a group that always runs shows 100%, and only one that never runs shows nothing.
fn share(coverage: f64) -> String {
    match coverage {
        ..=0.0 => "never".to_owned(),
        1.0.. => "100%".to_owned(),
        ..0.01 => "<1%".to_owned(),
        _ => format!("{:.0}%", (coverage * 100.0).min(99.0)),
    }
}
