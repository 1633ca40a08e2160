//! The report as tables.

use std::io::{self, Write};

use super::{Report, Selection};
use crate::view::profile::{Ranking, Row, figure, percent};
use crate::view::{Align, Grouped, Table, printable, totals};

/// The most callers, and the most callees, that are shown for a row.
const NEIGHBOURS: usize = 8;
/// The most reasons for missing names that are shown.
const UNNAMED: usize = 5;
/// Longer names are cut, so that one template does not push a column off the screen.
const LONGEST_NAME: usize = 100;

impl Report {
    pub fn write_cautions(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "# {}", totals(&self.caveats.summary))?;
        let mut cautions = self.missing();
        cautions.extend(self.unnamed.iter().take(UNNAMED).cloned());
        if self.unnamed.len() > UNNAMED {
            cautions.push("more names are missing: --json lists the reasons".into());
        }
        cautions
            .iter()
            .try_for_each(|text| writeln!(out, "# ! {}", printable(text)))
    }

    /// Shows the callers and callees of the first `calls` rows of each event.
    pub fn write_text(
        &self,
        selection: &Selection,
        calls: usize,
        out: &mut impl Write,
    ) -> io::Result<()> {
        self.write_cautions(out)?;
        for ranking in &self.rankings {
            let (rows, left_out) = selection.rows(ranking);
            writeln!(out, "\n# {}", printable(&heading(ranking)))?;
            write!(out, "{}", table(ranking, &rows))?;
            if left_out > 0 {
                let more = Grouped(left_out as u64);
                writeln!(out, "# and {more} more: see --limit and --percent-limit")?;
            }
            if ranking.has_stacks && calls > 0 && !rows.is_empty() {
                writeln!(out, "\n# Callers (<-) and callees (->)")?;
                write!(
                    out,
                    "{}",
                    neighbours(ranking, &rows[..calls.min(rows.len())])
                )?;
            }
        }
        Ok(())
    }
}

fn heading(ranking: &Ranking) -> String {
    let Ranking {
        event,
        whole,
        measures,
        ..
    } = ranking;
    let (samples, period) = (Grouped(whole.samples), Grouped(whole.period));
    let mut heading = format!("{event}: {samples} samples, event count {period}");
    for (ratio, value) in measures.ratios.iter().zip(whole.ratios(measures)) {
        heading += &format!(
            ", {} {}",
            ratio.title,
            value.map_or("absent".into(), figure)
        );
    }
    heading
}

fn names(ranking: &Ranking, row: &Row) -> Vec<String> {
    let shorten = |name: String| match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name,
    };
    row.label.cells(&ranking.keys).map(shorten).collect()
}

/// Some rows of a ranking, with all of its columns.
pub fn table(ranking: &Ranking, rows: &[&Row]) -> Table {
    let columns = ranking.columns();
    let numbers = columns
        .iter()
        .map(|&column| (ranking.title(column), Align::Right));
    let mut table =
        Table::new(numbers.chain(ranking.keys.titles().map(|title| (title, Align::Left))));
    for row in rows {
        let numbers = columns.iter().map(|&column| ranking.cell(row, column));
        table.row(numbers.chain(names(ranking, row)));
    }
    table
}

fn neighbours(ranking: &Ranking, rows: &[&Row]) -> Table {
    let titles = ranking.keys.titles().map(|title| (title, Align::Left));
    let mut table = Table::new([("Total", Align::Right)].into_iter().chain(titles));
    let share = |period| format!("{:.2}%", percent(period, ranking.whole.period));
    for (index, row) in rows.iter().enumerate() {
        if index > 0 {
            table.row([""]);
        }
        table.row(
            [share(row.total.period)]
                .into_iter()
                .chain(names(ranking, row)),
        );
        for (arrow, calls) in [("<-", &row.callers), ("->", &row.callees)] {
            for call in calls.iter().take(NEIGHBOURS) {
                let mut names = names(ranking, &ranking.rows[call.row]);
                names[0] = format!("  {arrow} {}", names[0]);
                table.row([share(call.period)].into_iter().chain(names));
            }
            if calls.len() > NEIGHBOURS {
                table.row([
                    String::new(),
                    format!("  {arrow} {} more", calls.len() - NEIGHBOURS),
                ]);
            }
        }
    }
    table
}
