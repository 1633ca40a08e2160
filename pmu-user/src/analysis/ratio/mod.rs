//! The ratios that need no formula, such as IPC, for counts and samples alike.

mod counted;
mod definitions;
mod sampled;

pub use counted::{CountRatio, RatioStyle};
pub use sampled::{Term, sampled_ratios};
