//! The one weighted profile, which tables, `top`, the page, pprof and folded stacks all read.
//!
//! A [`ProfileBuilder`] reduces each sample to the [`Label`]s that its [`SortKeys`] ask for. The
//! [`Profile`] keeps each distinct stack once, with its [`Weights`]. Whoever adds those up asks
//! [`Profile::judge`] which of the figures that follow from them hold.

mod blend;
#[cfg(test)]
mod blend_tests;
mod builder;
mod combine;
mod deltas;
mod derived;
mod estimate;
mod fields;
mod inputs;
mod judge;
mod label;
#[cfg(test)]
mod metric_tests;
mod metrics;
mod stack_set;
mod stacks;
mod track;
#[cfg(test)]
mod turns;
mod unblended;
mod weights;

pub use builder::ProfileBuilder;
pub use derived::{DerivedFrame, DerivedStack};
pub use estimate::{Estimated, Withheld};
pub use judge::StackSets;
pub use label::{CodeLabel, Label, SortKey, SortKeys};
pub use stacks::{CodeId, EventId, Profile, SampledEvent, Stack, TaskId};
pub use weights::{Measure, MeasureKind, Place, Weights, percent};
