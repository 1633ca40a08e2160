//! Where to put uprobes so as to see every call of some functions begin and end.
//!
//! `loaded` finds the target's files and `patterns` the functions in each `program`. `finder` gives
//! their entries, and every return instruction that can end them. No return address is replaced.

// A module imports only from the groups above its own.
mod program;

mod body;
mod loaded;

mod entry;
mod patterns;

mod ways;

mod finder;

mod selection;

pub use finder::CallSite;
pub use loaded::Programs;
pub use patterns::split_patterns;
pub use selection::{CallSites, NamedFunction, some_of};
