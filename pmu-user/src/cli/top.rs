//! `pmu top`: the live dashboard.

use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};

use super::global::Global;
use super::live::{Consumer, Live};
use super::report::SortArgs;
use super::sampling::SamplingArgs;
use super::signals::watch_output;
use super::target::block_on;
use crate::analysis::Window;
use crate::diagnostic::Diagnostic;
use crate::record::Record;
use crate::symbols::Options;
use crate::view::top::{Dashboard, Screen};

/// Show the hottest functions, live
#[derive(clap::Args)]
#[command(after_help = "\
Keys: q quits, s sorts, / filters, p pauses, Tab shows the next event.

Examples:
  pmu top                                            the whole machine
  pmu top -g -p 1234                                 one process, with totals
  pmu top -M ipc                                     each function's IPC
  pmu top --read uncore_imc/cas_count_read/          memory reads on each socket")]
pub struct Args {
    #[command(flatten)]
    sort: SortArgs,
    /// Redraw this often. The rows cover the last five refreshes
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = refresh)]
    refresh: Duration,
    #[command(flatten)]
    sampling: SamplingArgs,
}

fn refresh(text: &str) -> Result<Duration, &'static str> {
    match text.trim().parse() {
        Ok(seconds @ 0.05..=60.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("give a number of seconds from 0.05 to 60"),
    }
}

impl Args {
    pub fn run(self, global: &Global) -> Result<ExitCode> {
        Screen::check()?;
        let mut sampling = self.sampling.sampling(global);
        sampling.target.spare_terminal = true;
        watch_output(std::io::stdout())?;
        sampling.live_coverage = true;
        block_on(async {
            let mut live = Live::open(sampling)?;
            let header = live.header();
            self.sort.keys().check(header)?;
            let window = Window::new(
                header,
                Options::live(header),
                self.sort.keys(),
                self.refresh,
            )?;
            live.launch()?;
            live.run(&mut Dashboard::new(Screen::open()?, window))
                .await?;
            live.finish()
        })
    }
}

impl Consumer for Dashboard {
    fn record(&mut self, record: &mut Record) -> Result<()> {
        Ok(self.add(record)?)
    }

    fn round(&mut self) -> Result<ControlFlow<()>> {
        self.update().context("cannot use the terminal")
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        self.tell(diagnostic);
    }
}
