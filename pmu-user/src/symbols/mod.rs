//! Addresses to frames: who ran, what was mapped, and what the code there is called.
//!
//! [`Resolver`] is the way in. `processes` follows threads and mappings, `libraries` finds and
//! loads what is mapped, and `namer` turns an address into interned `frames`.

mod elf;
mod files;
mod frames;
mod jit;
mod keeper;
mod kernel;
mod libraries;
mod namer;
mod origin;
mod processes;
mod ranges;
mod resolver;
mod symbolizer;
mod table;
#[cfg(test)]
mod tests;
mod unwind;

pub use frames::{DataSymbol, Frame, FrameId, Name, Site};
pub use keeper::Keeper;
pub use libraries::{LibraryId, file_name};
pub use origin::Options;
pub use resolver::Resolver;
pub use symbolizer::{Location, Symbolizer};
