//! An aligned text table.

use std::fmt;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::text::printable;

/// The side of its column that a cell keeps to: names left, numbers right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Align {
    Left,
    Right,
}

/// Rows of cells under a line of titles. Every cell is made printable.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Table {
    aligns: Vec<Align>,
    /// The titles, then the rows.
    lines: Vec<Vec<String>>,
}

impl Table {
    /// If all titles are empty, their line is left out.
    pub fn new(columns: impl IntoIterator<Item = (impl fmt::Display, Align)>) -> Self {
        let (titles, aligns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let mut table = Self {
            aligns,
            lines: Vec::new(),
        };
        table.row(titles);
        table.lines.retain(|titles| !titles.concat().is_empty());
        table
    }

    /// Adds a row, which may have fewer cells than there are columns.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl fmt::Display>) {
        let cells = cells.into_iter().take(self.aligns.len());
        let cells = cells.map(|cell| printable(&cell.to_string()).into_owned());
        self.lines.push(cells.collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut widths = vec![0; self.aligns.len()];
        for cells in &self.lines {
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = cell.width().max(*width);
            }
        }
        for cells in &self.lines {
            let mut line = String::new();
            for ((cell, width), align) in cells.iter().zip(&widths).zip(&self.aligns) {
                let padding = " ".repeat(width - cell.width());
                match align {
                    Align::Left => line.extend([cell, &padding, "  "]),
                    Align::Right => line.extend([&padding, cell, "  "]),
                }
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Columns line up by what a terminal shows, even with wide and control characters.
    #[test]
    fn columns_line_up() {
        let mut table = Table::new([("Name", Align::Left), ("N", Align::Right)]);
        table.row(["日本", "100"]);
        table.row(["a\tbcd", "2"]);
        table.row(["x"]);
        assert_eq!(
            table.to_string(),
            "Name      N\n日本    100\na\\tbcd    2\nx\n"
        );
    }
}
