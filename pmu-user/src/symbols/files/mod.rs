//! Finds the files that names come from, and checks that they are the ones that ran.

mod identity;
mod recording;
mod running;
mod search_paths;

pub use identity::FileId;
pub use recording::Recording;
pub use running::{out_of_reach, own_vdso, without_deleted};
pub use search_paths::SearchPaths;
