//! How to leave each function of a binary: its call frame information, Go's frame sizes, or a guess.
//!
//! A table is in the binary's own addresses, so processes share it.

mod cfi;
mod code;
mod compact;
mod go;
mod registers;
mod table;

pub use code::CodeAddress;
pub use compact::CompactTable;
pub use registers::{Registers, arch_named};
pub use table::UnwindTable;
