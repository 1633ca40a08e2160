//! Records as lines of text or JSON, for `stream` and `script`.

mod branches;
mod buffer;
mod fields;
mod frame;
mod json;
mod layout;
mod live;
mod prefix;
mod printer;
mod side_band;
mod style;
#[cfg(test)]
mod tests;
mod text;

pub use fields::{FieldChoice, LineFields};
pub use layout::{Layout, Origin, SideBand};
pub use live::LivePrinter;
pub use printer::{Format, RecordPrinter};
