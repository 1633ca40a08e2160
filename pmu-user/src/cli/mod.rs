//! The command line: clap definitions and wiring, a file for each subcommand.

mod archive;
mod counting;
mod diff;
mod doctor;
mod events;
mod export;
mod generate;
mod input;
mod input_file;
mod list;
mod live;
mod machine;
mod output;
mod perf_flags;
mod plan;
mod record;
mod report;
mod sampling;
mod script;
mod serve;
mod slice;
mod stat;
mod stream;
mod symbols;
mod target;
mod top;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::{Error, Refusal};
use crate::view::printable;

/// Counts and samples Linux performance events, and is never silently wrong about them.
#[derive(Parser)]
#[command(
    name = "pmu",
    version,
    args_override_self = true,
    after_help = "\
Examples:
  pmu record -g -- make      profile a command
  pmu report                 show where its time went
  pmu stat -- make           count its events
  pmu doctor                 see what works on this machine"
)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

/// The flags that every subcommand takes.
#[derive(clap::Args)]
struct Global {
    /// Load the vendor's event tables from here instead of the cache
    #[arg(long, global = true, value_name = "DIR", env = "PMU_EVENTS_DIR")]
    events_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    Record(record::Args),
    Stream(stream::Args),
    Top(top::Args),
    Stat(stat::Args),
    Serve(serve::Args),
    Script(script::Args),
    Report(report::Args),
    Diff(diff::Args),
    Export(export::Args),
    Archive(archive::Args),
    List(list::Args),
    Plan(plan::Args),
    Events(events::Args),
    Doctor(doctor::Args),
    Generate(generate::Args),
}

/// Runs the `pmu` command with this process's arguments.
pub fn main() -> ExitCode {
    let words = record::spell_out_level(std::env::args_os());
    let Cli { global, command } = match Cli::try_parse().or_else(|_| Cli::try_parse_from(&words)) {
        Ok(cli) => cli,
        Err(error) => match perf_flags::refusal(&error, &words) {
            Some(refusal) => return fail(&refusal.into()),
            None => error.exit(),
        },
    };
    let outcome = match command {
        Command::Record(args) => args.run(&global),
        Command::Stream(args) => args.run(&global),
        Command::Top(args) => args.run(&global),
        Command::Stat(args) => args.run(&global),
        Command::Serve(args) => args.run(&global),
        Command::Script(args) => args.run(),
        Command::Report(args) => args.run(),
        Command::Diff(args) => args.run(),
        Command::Export(args) => args.run(),
        Command::Archive(args) => args.run(),
        Command::List(args) => args.run(&global),
        Command::Plan(args) => args.run(&global),
        Command::Events(args) => args.run(&global),
        Command::Doctor(args) => args.run(&global),
        Command::Generate(args) => args.run(),
    };
    outcome.unwrap_or_else(|error| fail(&error))
}

/// Tells the user something on stderr. A closed stderr is no reason to stop.
fn notice(message: impl std::fmt::Display) {
    use io::Write;
    let message = message.to_string();
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "pmu: {}", lines.join("\n"));
}

fn fail(error: &anyhow::Error) -> ExitCode {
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
