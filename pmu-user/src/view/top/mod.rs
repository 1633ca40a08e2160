//! The live dashboard.

mod controls;
mod cpus;
mod dashboard;
mod draw;
mod terminal;
#[cfg(test)]
mod tests;

pub use dashboard::Dashboard;
pub use terminal::Screen;
