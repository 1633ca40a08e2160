//! What each process has mapped, and the files behind it. Nothing here names an address.

mod address_spaces;
mod libraries;
mod library;
mod processes;

pub use address_spaces::AddressSpaces;
pub use libraries::Libraries;
pub use library::{Library, LibraryId, LibraryKind, file_name};
pub use processes::{Mapping, Process, ProcessState};
