//! The command line: clap definitions and wiring, a file for each subcommand.

mod annotate;
mod archive;
mod backlog;
mod branches;
mod calls;
mod control;
mod counting;
mod diff;
mod doctor;
mod events;
mod export;
mod filter;
mod generate;
mod global;
mod header;
mod input;
mod input_file;
mod level;
mod list;
mod live;
mod machine;
mod metrics_server;
mod output;
mod perf_flags;
mod perf_report;
mod perf_sampling;
mod plan;
mod record;
mod recorded_metrics;
mod recording;
mod report;
mod rotation;
mod sampling;
mod script;
mod serve;
mod signals;
mod slice;
mod stat;
mod stat_hooks;
mod stat_output;
mod stderr;
mod stream;
mod supervisor;
mod symbols;
mod target;
mod top;
mod topdown;
mod topdown_steps;
mod version;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use global::Global;
use stderr::fail;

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

#[derive(Subcommand)]
enum Command {
    Record(record::Args),
    Stream(stream::Args),
    Top(top::Args),
    Stat(stat::Args),
    Calls(calls::Args),
    Serve(serve::Args),
    Script(script::Args),
    Report(report::Args),
    Annotate(annotate::Args),
    Diff(diff::Args),
    Export(export::Args),
    Archive(archive::Args),
    List(list::Args),
    Plan(plan::Args),
    Events(events::Args),
    Doctor(doctor::Args),
    Generate(generate::Args),
    Version(version::Args),
}

/// Runs the `pmu` command with this process's arguments.
pub fn main() -> ExitCode {
    let words = Vec::from_iter(std::env::args_os());
    let matches = perf_flags::parse(Cli::command(), &words);
    let Cli { global, command } = match matches.and_then(|it| Ok(Cli::from_arg_matches(&it)?)) {
        Ok(cli) => cli,
        Err(error) => match error.downcast::<clap::Error>() {
            Ok(usage) => usage.exit(),
            Err(refusal) => return fail(&refusal),
        },
    };
    let outcome = match command {
        Command::Record(args) => args.run(&global),
        Command::Stream(args) => args.run(&global),
        Command::Top(args) => args.run(&global),
        Command::Stat(args) => args.run(&global),
        Command::Calls(args) => args.run(&global),
        Command::Serve(args) => args.run(&global),
        Command::Script(args) => args.run(),
        Command::Report(args) => args.run(&global),
        Command::Annotate(args) => args.run(),
        Command::Diff(args) => args.run(),
        Command::Export(args) => args.run(&global),
        Command::Archive(args) => args.run(),
        Command::List(args) => args.run(&global),
        Command::Plan(args) => args.run(&global),
        Command::Events(args) => args.run(&global),
        Command::Doctor(args) => args.run(&global),
        Command::Generate(args) => args.run(Cli::command()),
        Command::Version(args) => args.run(),
    };
    outcome.unwrap_or_else(|error| fail(&error))
}
