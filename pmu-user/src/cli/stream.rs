//! `pmu stream`

use std::io::{self, Stdout};
use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::branches::BranchArgs;
use super::global::Global;
use super::live::{Consumer, Live};
use super::sampling::SamplingArgs;
use super::signals::watch_output;
use super::stderr::notice;
use super::target::block_on;
use crate::analysis::workers_for;
use crate::record::Record;
use crate::symbols;
use crate::view::script::{FieldChoice, Format, Layout, LineFields, LivePrinter};

/// Print samples as they are taken, with symbols
#[derive(clap::Args)]
#[command(after_help = "\
COMMAND's own output goes to stderr, so that stdout holds only the samples.

Examples:
  pmu stream -F 99 -- make                       a line for each sample
  pmu stream --json -g -p 1234 | jq .symbol      JSON lines, with stacks
  pmu stream -a -e cycles --read instructions    the machine, with counters")]
// Here `-j` is `--json`.
#[command(mut_arg("branch_filter", |filter| filter.short(None)))]
pub struct Args {
    /// Print one JSON object a line
    #[arg(short, long)]
    json: bool,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    branches: BranchArgs,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<ExitCode> {
        let mut sampling = self.branches.add_to(self.sampling.sampling(global));
        sampling.target.divert_stdout = true;
        let format = if self.json {
            Format::Json
        } else {
            Format::Text(Layout {
                choices: vec![FieldChoice::adding(LineFields::BRSTACKSYM)],
                nanoseconds: true,
                always_totals: true,
                ..Layout::default()
            })
        };
        watch_output(io::stdout())?;
        block_on(async {
            let mut live = Live::open(sampling)?;
            let header = live.header();
            let (symbols, threads) = (symbols::Options::live(header), workers_for(header));
            let mut printer = LivePrinter::new(header, &format, symbols, io::stdout(), threads)?;
            live.launch()?;
            live.run(&mut printer).await?;
            printer.finish()?.into_iter().for_each(notice);
            live.finish()
        })
    }
}

impl Consumer for LivePrinter<Stdout> {
    fn record(&mut self, record: &mut Record) -> Result<()> {
        Ok(self.write(record)?)
    }

    fn round(&mut self) -> Result<ControlFlow<()>> {
        self.flush()?.into_iter().for_each(notice);
        // With nothing to write, a closed pipe would go unnoticed.
        let stdout = io::stdout();
        let mut reader = [PollFd::new(&stdout, PollFlags::empty())];
        let polled = poll(&mut reader, Some(&Timespec::default()));
        Ok(
            match polled.is_ok() && reader[0].revents().contains(PollFlags::ERR) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            },
        )
    }
}
