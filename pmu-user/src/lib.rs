//! Counts and samples Linux performance events, and is never silently wrong about them.

// Data flows down this list: a module imports only from those above it.
mod error;

mod sys;

mod machine;

mod event;

mod plan;

mod record;

mod capture;

mod perfdata;

mod symbols;

mod view;

mod cli;

pub use capture::count::{Count, Region, Status};
#[doc(hidden)]
pub use cli::main as run_command_line;
pub use error::{Error, Refusal};
