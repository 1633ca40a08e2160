//! The open events of a run, for counting and sampling alike.
//!
//! A [`GroupSpec`] says what to open and where. The [`EventSet`] has an [`OpenGroup`] for each
//! spec on each of its threads or CPUs, whose totals outlive hotplug.

mod group;
mod outputs;
mod set;
mod spec;

pub use group::{OpenEvent, OpenGroup};
pub use outputs::{IdChange, Outputs};
pub use set::EventSet;
pub use spec::{Binding, GroupSpec, Member, Role, serves};
