//! The rows that a report shows.

use crate::analysis::{Column, Ranking, Row};
use crate::view::columns::holds;

/// Which rows a report shows, and in what order.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// By total rather than by self.
    pub by_total: bool,
    /// The least share, in the column that gives the order.
    pub least_percent: f64,
    /// The most rows of an event.
    pub limit: Option<usize>,
    /// Text that a row must hold.
    pub filter: String,
}

impl Selection {
    /// The rows to show, and how many more the limits left out.
    pub fn rows<'a>(&self, ranking: &'a Ranking) -> (Vec<&'a Row>, usize) {
        let column = if self.by_total {
            Column::Total
        } else {
            Column::Own
        };
        let mut rows = ranking.ordered_by(column);
        rows.retain(|row| holds(ranking, row, &self.filter));
        let matching = rows.len();
        rows.retain(|row| ranking.value(row, column) >= Some(self.least_percent));
        rows.truncate(self.limit.unwrap_or(matching));
        let left_out = matching - rows.len();
        (rows, left_out)
    }
}
