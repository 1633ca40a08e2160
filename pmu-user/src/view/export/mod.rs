//! A recording in the formats of other tools. Those that hold sums are written from a report's
//! profile, and those that hold each sample are [`SampleWriter`]s.

mod firefox;
pub mod folded;
mod frame;
mod parquet;
pub mod pprof;
mod samples;
#[cfg(test)]
mod tests;

pub use firefox::Firefox;
pub use frame::frame_name;
pub use parquet::Parquet;
pub use samples::{SampleExport, SampleWriter};
