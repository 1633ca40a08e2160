//! What one ELF file says. Files are read, not mapped: they may shrink.

mod dwarf;
mod file;
mod functions;
mod gopclntab;
pub mod plt;
mod segments;
pub mod symtab;

pub use dwarf::Dwarf;
pub use file::{DebugLink, Elf, addresses, section_bytes};
pub use functions::Functions;
pub use gopclntab::{GoFunction, Gopclntab};
pub use segments::Segments;
