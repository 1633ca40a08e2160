//! Walks a copy of a user stack with the binaries' unwind tables.
//!
//! Each binary has a table in its own addresses, so processes share tables and cached rules.

mod arch;
mod code;
mod table;
mod walker;

pub use code::Code;
pub use table::UnwindTable;
pub use walker::{CodeMap, Unwinder, unwinder};
