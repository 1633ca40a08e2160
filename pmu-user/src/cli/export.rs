//! `pmu export`: a recording in another tool's format.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::input::InputArgs;
use super::notice;
use super::output::Output;
use super::symbols::SymbolArgs;
use crate::error::Refusal;
use crate::view::export::{Export, Format, Weight};
use crate::view::totals;

/// Convert a recording for the Firefox Profiler, pprof, flame graph tools or SQL
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu export --format firefox -o profile.json     load it at profiler.firefox.com
  pmu export --format pprof -o cpu.pb.gz          then: go tool pprof -top cpu.pb.gz
  pmu export --format folded | flamegraph.pl      a flame graph
  pmu export --format parquet -o web1.parquet     then: duckdb -c \"FROM '*.parquet'\"")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// The format to write
    #[arg(short, long, ignore_case = true)]
    format: Format,
    /// The file to write; `-` is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// What folded stacks add up: samples, period, or a --read counter [default: samples]
    #[arg(long, value_name = "WHAT")]
    weight: Option<String>,
    #[command(flatten)]
    symbols: SymbolArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let folded = self.format == Format::Folded;
        if self.weight.is_some() && !folded {
            let rule = "only folded stacks take it, as the other formats hold every value";
            return Err(
                Refusal::new("--weight", rule, "leave it out, or use --format folded").into(),
            );
        }
        let mut input = self.input.open()?;
        let header = input.header().clone();
        let weight = self
            .weight
            .as_ref()
            .map(|text| Weight::parse(text, &header))
            .transpose()?;
        let (output, file) = Output::create(&self.output)?;
        if file.is_terminal() && !folded {
            return Err(Refusal::new(
                "--output",
                "this format is not for a terminal",
                "name a file with -o FILE",
            )
            .into());
        }
        let cannot_write = || format!("cannot write {}", self.output.display());
        let symbols = self.symbols.options(&header);
        let mut export = Export::new(
            &header,
            self.format,
            weight.unwrap_or_default(),
            symbols,
            file,
        )
        .with_context(cannot_write)?;
        input.for_each(|record| export.add(record).with_context(cannot_write))?;
        export.take_warnings().into_iter().for_each(notice);
        let summary = export.finish().with_context(cannot_write)?;
        output.commit()?;
        notice(format_args!("exported {}", totals(&summary)));
        Ok(ExitCode::SUCCESS)
    }
}
