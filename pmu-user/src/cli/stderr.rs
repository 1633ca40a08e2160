//! What the command says beside its output.

use std::io;
use std::process::ExitCode;

use crate::error::{Error, Refusal};
use crate::view::printable;

/// Tells the user something on stderr. A closed stderr is no reason to stop.
pub fn notice(message: impl std::fmt::Display) {
    use io::Write;
    let message = message.to_string();
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "pmu: {}", lines.join("\n"));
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
    let fix = match system.and_then(io::Error::raw_os_error) {
        Some(libc::EMFILE) => "\n  fix: raise the limit on open files, with `ulimit -n`",
        Some(libc::EFBIG) => "\n  fix: raise the limit on a file's size, with `ulimit -f`",
        _ => "",
    };
    notice(format_args!("{step}{error:#}{fix}"));
    let refused = error.chain().any(|cause| {
        cause.is::<Refusal>() || matches!(cause.downcast_ref(), Some(Error::Refused(_)))
    });
    ExitCode::from(if refused { 2 } else { 1 })
}
