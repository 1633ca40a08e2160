//! The kernel's perf records, as its ring and `perf.data` hold them.
//!
//! Cut bytes into [`Frame`]s, then decode each with the [`Layout`] of the event that wrote it.

mod attr;
mod cursor;
mod frame;
mod layout;
mod sample;
mod side_band;

pub use cursor::{Cursor, Malformed};
pub use frame::Frame;
pub use layout::{Layout, ReadFormat, known_cpu};
pub use sample::ReadValue;

pub use crate::plan::sample::SampleType;
