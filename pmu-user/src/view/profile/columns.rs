//! The columns of numbers that the report, the page and the dashboard share.

use super::{Ranking, Row, percent};
use crate::view::Grouped;

/// A column of numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    /// The share of samples in the row itself.
    Own,
    /// The share in the row and whatever it called.
    Total,
    Samples,
    /// A position in the counters.
    Counter(usize),
    /// A position in the ratios.
    Ratio(usize),
}

impl Ranking {
    pub fn columns(&self) -> Vec<Column> {
        let shares = [Column::Own, Column::Total, Column::Samples].into_iter();
        shares
            .filter(|column| *column != Column::Total || self.has_stacks)
            .chain((0..self.measures.counters.len()).map(Column::Counter))
            .chain((0..self.measures.ratios.len()).map(Column::Ratio))
            .collect()
    }

    pub fn title(&self, column: Column) -> &str {
        match column {
            Column::Own => "Self",
            Column::Total => "Total",
            Column::Samples => "Samples",
            Column::Counter(index) => &self.measures.counters[index],
            Column::Ratio(index) => &self.measures.ratios[index].title,
        }
    }

    /// Counters and ratios are those of the row's own samples.
    pub fn value(&self, row: &Row, column: Column) -> Option<f64> {
        match column {
            Column::Own => Some(percent(row.own.period, self.whole.period)),
            Column::Total => Some(percent(row.total.period, self.whole.period)),
            Column::Samples => Some(row.own.samples as f64),
            Column::Counter(index) => Some(row.own.counters(&self.measures).nth(index)?? as f64),
            Column::Ratio(index) => row.own.ratios(&self.measures).nth(index)?,
        }
    }

    pub fn cell(&self, row: &Row, column: Column) -> String {
        match (self.value(row, column), column) {
            (None, _) => "-".into(),
            (Some(share), Column::Own | Column::Total) => format!("{share:.2}%"),
            (Some(count), Column::Samples | Column::Counter(_)) => {
                Grouped(count as u64).to_string()
            }
            (Some(ratio), Column::Ratio(_)) => figure(ratio),
        }
    }

    /// The rows, highest in `column` first. Ties keep the order of [`Self::rows`].
    pub fn ordered_by(&self, column: Column) -> Vec<&Row> {
        let mut rows: Vec<&Row> = self.rows.iter().collect();
        let value = |row| self.value(row, column).unwrap_or(-1.0);
        rows.sort_by(|a, b| value(b).total_cmp(&value(a)));
        rows
    }
}

/// A ratio or a rate, with the digits that matter.
pub fn figure(value: f64) -> String {
    match value {
        1000.0.. => Grouped(value.round() as u64).to_string(),
        100.0.. => format!("{value:.1}"),
        0.0 | 0.1.. => format!("{value:.2}"),
        0.001.. => format!("{value:.4}"),
        _ => format!("{value:.2e}"),
    }
}
