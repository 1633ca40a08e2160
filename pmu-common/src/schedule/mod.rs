//! Which events get a counter, answered as the kernel answers it.
//!
//! Each event makes a [`Demand`]. A [`Schedule`] holds the demands that are on one PMU of one CPU,
//! and [`rotate`] tells how groups that do not all fit take turns on it. The kernel's search is
//! greedy, so this one is too: a better one would promise fits that the kernel refuses.

mod assign;
mod counter;
mod demand;
#[cfg(test)]
mod properties;
mod rotation;

pub use assign::{Conflict, Schedule};
pub use counter::{Counter, Counters};
pub use demand::{Claim, Demand};
pub use rotation::{FlexibleGroup, rotate};
