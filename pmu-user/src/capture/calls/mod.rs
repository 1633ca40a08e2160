//! Measures each call of some functions, with uprobes and sums in BPF.
//!
//! `tracefs` defines the probes, `uprobes` confines them to the target, `calibrate` measures what
//! they cost, `sweep` frees the state of the dead, and `start` puts it all together.

mod calibrate;
mod counters;
mod start;
mod sweep;
mod totals;
mod tracefs;
mod uprobes;

pub use calibrate::ProbeCosts;
pub use counters::CallCounters;
pub use start::{CallCapture, CallOptions, Measured};
pub use totals::{Bucket, FunctionTotals};
