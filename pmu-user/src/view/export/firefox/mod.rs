//! The Firefox Profiler's format.
//!
//! The crate `fxprof-processed-profile` writes the same, but takes 90 bytes for each node of the
//! tree of stacks. These tables take 15.

mod format;
mod tables;
mod tracks;
mod waits;

pub use tracks::Firefox;
