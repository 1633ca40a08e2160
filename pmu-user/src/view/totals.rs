//! A stream's totals in words.

use std::fmt::Write as _;
use std::time::Duration;

use super::Grouped;
use crate::record::Summary;

/// Samples and losses, and then whatever else is not zero.
pub fn totals(summary: &Summary) -> String {
    let mut text = format!(
        "{} samples, {} lost",
        Grouped(summary.samples),
        Grouped(summary.lost)
    );
    let rest = [
        (summary.filtered, "filtered out"),
        (summary.lost_side_band, "records of processes lost"),
        (summary.throttled, "throttled"),
    ];
    for (count, what) in rest.into_iter().filter(|&(count, _)| count > 0) {
        let _ = write!(text, ", {} {what}", Grouped(count));
    }
    if summary.gap_ns > 0 {
        let _ = write!(
            text,
            ", {:.1?} not watched",
            Duration::from_nanos(summary.gap_ns)
        );
    }
    text
}
