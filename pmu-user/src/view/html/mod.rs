//! The report as one page that needs no network.

mod flame;
mod page;

pub use page::Page;
