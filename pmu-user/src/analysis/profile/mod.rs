//! The one weighted profile, which tables, `top`, the page, pprof and folded stacks all read.
//!
//! A [`ProfileBuilder`] reduces each sample to the [`Label`]s that its [`SortKeys`] ask for. The
//! [`Profile`] keeps each distinct stack once, with its [`Weights`].

mod builder;
mod label;
mod stacks;
mod weights;

pub use builder::ProfileBuilder;
pub use label::{CodeLabel, Label, SortKey, SortKeys};
pub use stacks::{CodeId, EventId, Profile, SampledEvent, Stack, TaskId};
pub use weights::{Measure, MeasureKind, Weights, percent};
