//! Text to encoded event: perf's grammar, sysfs aliases, vendor tables and offcore bits.

mod alias;
mod catalog;
mod generic;
mod group;
pub(crate) mod memory;
mod model;
mod modifiers;
mod syntax;
mod terms;

pub use catalog::Catalog;
pub use model::{Constraint, Encoding, Entry, Event, Group, Grouping, Modifiers, Rate, Unit};
