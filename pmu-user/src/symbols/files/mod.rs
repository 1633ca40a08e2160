//! Finds the files that names come from, and checks that they are the ones that ran.

#[cfg(feature = "cli")]
mod archive;
mod cache;
mod debug;
#[cfg(feature = "cli")]
mod debuginfod;
mod identity;
mod key;
mod provenance;
mod running;
mod search;

#[cfg(feature = "cli")]
pub use archive::{Archive, ArchiveWriter};
pub use cache::{Cache, Readers};
pub use debug::{debug_file_beside, real_path};
pub use identity::{FileId, MappedFile, Variant, is_inode};
pub use key::Key;
pub use provenance::Provenance;
pub use running::{places_of, started, without_deleted};
pub use search::FileSearch;
