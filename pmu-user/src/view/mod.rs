//! What people and other tools see. The same code serves live and recorded data.

pub mod doctor;
pub mod export;
pub mod html;
pub mod lines;
pub mod list;
pub mod mem;
pub mod metric;
mod notices;
mod plan;
pub mod profile;
pub mod prometheus;
pub mod report;
pub mod stat;
mod table;
mod text;
pub mod top;

pub use notices::{Notice, json_name, totals};
pub use plan::PlanView;
pub use table::{Align, Table};
pub use text::{Grouped, UNKNOWN, printable};
