//! Sampling: from options to a stream of records.
//!
//! `request` plans, `setup` decides, `start` opens, `events` keeps the events open across hotplug,
//! `sources` merges the rings, `unwind` finishes the user stacks, `losses` accounts for what they did not deliver and `coverage` for
//! time off the counters.

mod blocking;
mod branches;
mod capture;
mod command_lines;
mod coverage;
mod event_count;
mod events;
mod exec;
mod group_read;
mod header;
mod kernel_rescan;
mod losses;
mod metric_inputs;
mod off_cpu;
mod options;
mod pauses;
mod precision;
mod process_rescan;
mod programs;
mod progress;
mod read_counters;
mod request;
mod rings;
mod sampler;
mod setup;
mod sources;
mod stack_copy;
mod start;
mod synthesize;
mod uncore;
mod unmapped;
mod unwind;

pub use blocking::BlockingCapture;
pub use capture::Capture;
pub use options::Sampling;
pub(super) use read_counters::ReadCounters;
pub(super) use request::{Counter, counters};
pub(super) use synthesize::processes as running_processes;
pub use unwind::Unwound;

pub use super::open::frequency_limit;
pub use crate::plan::sample::CallGraph;
