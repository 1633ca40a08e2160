//! What changed between two sets of runs, and what is only noise.

mod comparison;
mod counts;
mod matching;
mod noise;
mod recordings;
#[cfg(test)]
mod tests;

pub use comparison::{Amount, Change, Comparison, EventChange};
pub use counts::{Counts, compare_counts};
pub use recordings::{Profiles, check_whole, compare_recordings};
