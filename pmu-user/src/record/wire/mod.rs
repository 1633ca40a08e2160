//! The kernel's perf records, as its ring and `perf.data` hold them.
//!
//! Cut bytes into [`RawRecord`]s, then decode each with the [`Layout`] of the event that wrote it.

mod attr;
mod cursor;
mod layout;
mod raw_record;
mod sample;
mod side_band;

pub use cursor::{Cursor, Malformed};
pub use layout::{Layout, ReadFormat, known_cpu};
pub use raw_record::RawRecord;
pub use sample::ReadValue;

pub use crate::plan::sample::SampleType;
