//! Counting: runs a plan on a target, and says of each count how far it can be trusted.
//!
//! [`Counters`] gives a [`Snapshot`] of raw readings, one for each event on each CPU, thread or
//! uncore domain. [`Totals`] scales each by its own times, and only then adds them up.

mod counters;
mod events;
mod group;
mod hybrid;
#[cfg(test)]
pub mod made_up;
mod region;
mod snapshot;
mod status;
#[cfg(test)]
mod tests;
mod timing;
mod totals;
mod value;

pub use counters::{Counters, Threading};
pub use group::Group;
pub use region::Region;
pub use snapshot::Snapshot;
pub use totals::{Aggregation, Mean, Part, PartTotals, Split, Total, Totals};
pub use value::{Count, Status};
