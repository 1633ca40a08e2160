//! The ratios that need no formula, such as IPC, for counts and samples alike.

mod sampled;

pub use sampled::{Term, sampled_ratios};
