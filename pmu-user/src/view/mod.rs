//! What people and other tools see. The same code serves live and recorded data.

pub mod lines;
pub mod mem;
mod plan;
mod table;
mod text;
mod totals;

pub use plan::PlanView;
pub use table::{Align, Table};
pub use text::{Grouped, printable};
pub use totals::totals;
