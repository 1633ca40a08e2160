//! `pmu script`: a recording as lines.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::input::InputArgs;
use super::slice::SliceArgs;
use super::stderr::notice;
use super::symbols::SymbolArgs;
use crate::view::script::{Format, RecordPrinter};

/// Print a recording's samples, as `stream` prints them live
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu script                           print perf.data
  pmu script -i db.data --lines        with source lines
  pmu script --json | jq -r .symbol    one JSON object a line")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Print one JSON object a line
    #[arg(short, long)]
    json: bool,
    /// perf's way of asking for nanoseconds, which times always have
    #[arg(long = "ns", hide = true)]
    _nanoseconds: bool,
    #[command(flatten)]
    symbols: SymbolArgs,
    #[command(flatten)]
    slice: SliceArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        const CANNOT_WRITE: &str = "cannot write to standard output";
        (self.input).refuse_several("script", "each has a clock of its own")?;
        let (mut input, _) = self.input.open(self.slice.slice())?;
        if io::stdout().is_terminal() {
            input = input.without_progress();
        }
        let format = if self.json {
            Format::Json
        } else if self.slice.reltime {
            Format::RelativeText
        } else {
            Format::Text
        };
        let mut lines = RecordPrinter::new(
            input.header(),
            format,
            self.symbols.options(input.header()),
            io::stdout().lock(),
        );
        let read = input.for_each(|record| lines.write(record).context(CANNOT_WRITE));
        // After a failure the lines so far are still of use, but a summary would pass for the end.
        let written = if read.is_ok() {
            lines.finish().map(drop)
        } else {
            lines.flush()
        };
        lines.take_diagnostics().into_iter().for_each(notice);
        read.and(written.context(CANNOT_WRITE))?;
        Ok(ExitCode::SUCCESS)
    }
}
