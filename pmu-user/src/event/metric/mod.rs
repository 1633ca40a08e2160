//! Metrics: formulas over counts. They are built in, come from vendor tables, or are the user's.

mod builtin;
mod definition;
mod expr;
mod files;
mod formula;
mod grammar;
mod grouping;
mod library;
mod listing;
mod resolve;
mod select;
#[cfg(test)]
mod tests;
mod topdown;
mod vendor;

pub use formula::{Fact, Formula, Metric};
pub use library::Library;
pub use listing::MetricListing;
pub use select::select;
