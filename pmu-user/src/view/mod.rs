//! What people and other tools see. The same code serves live and recorded data.

mod text;

pub use text::{Grouped, printable};
