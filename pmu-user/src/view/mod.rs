//! What people and other tools see. The same code serves live and recorded data.

mod table;
mod text;

pub use table::{Align, Table};
pub use text::{Grouped, printable};
