//! Finds the files that names come from, and checks that they are the ones that ran.

#[cfg(feature = "cli")]
mod archive;
mod cache;
mod debug;
#[cfg(feature = "cli")]
mod debuginfod;
mod identity;
mod key;
mod recording;
mod running;
mod search;

#[cfg(feature = "cli")]
pub use archive::{ArchiveWriter, open_recording, seekable};
pub use cache::{Cache, Readers};
pub use debug::{debug_file_beside, real_path};
pub use identity::{FileId, MappedFile, Variant, is_inode};
pub use key::Key;
pub use recording::Recording;
pub use running::{places_of, started, without_deleted};
pub use search::FileSearch;
