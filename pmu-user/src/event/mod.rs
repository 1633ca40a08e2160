//! Text to encoded event: perf's grammar, sysfs aliases, vendor tables and offcore bits.

mod catalog;
mod model;

pub use catalog::Catalog;
pub use model::{Encoding, Entry, Event, Group, Grouping, Modifiers, Rate, Unit};
