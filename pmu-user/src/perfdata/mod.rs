//! Records to and from `perf.data`. `docs/file-format.md` describes what is written.

mod description;
mod extras;
mod features;
mod format;
mod lock;
mod misc_cpu;
mod note;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use format::MAGIC;
pub use lock::is_being_written;
pub use read::Reader;
pub use write::{FlightRecorder, Prologue, WriteOptions, Writer};
