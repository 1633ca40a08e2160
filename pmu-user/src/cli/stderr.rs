//! What the command says beside its output.

use std::io;
use std::process::ExitCode;

use super::backlog;
use crate::error::{Error, Refusal, fix_for_limit};
use crate::view::printable;

/// Tells the user something on stderr. A closed stderr is no reason to stop.
pub fn notice(message: impl std::fmt::Display) {
    let message = message.to_string();
    let lines: Vec<_> = message.lines().map(printable).collect();
    backlog::write(&format!("pmu: {}\n", lines.join("\n")));
}

/// Says why the command failed, and gives its exit status.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    let system = (error.chain()).find_map(|cause| cause.downcast_ref::<io::Error>());
    if system.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    // Every other system error has been given the step that it belongs to.
    let is_bare = system.is_some() && error.chain().len() == 1;
    let step = if is_bare {
        "cannot write the output: "
    } else {
        ""
    };
    let text = format!("{step}{error:#}");
    match fix_for_limit(&text) {
        Some(fix) => notice(format_args!("{text}\n  fix: {fix}")),
        None => notice(text),
    }
    let refused = error.chain().any(|cause| {
        cause.is::<Refusal>() || matches!(cause.downcast_ref(), Some(Error::Refused(_)))
    });
    ExitCode::from(if refused { 2 } else { 1 })
}
