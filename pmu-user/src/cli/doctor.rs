//! `pmu doctor`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::global::Global;
use super::stderr::notice;
use crate::doctor::{self, Workload};
use crate::event::Catalog;
use crate::machine::{Machine, counters, snapshot};

/// Show what works on this machine, why not, and how to fix it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu doctor
  sudo pmu doctor --selftest      check the counts against known answers
  pmu doctor --snapshot server    then, anywhere: pmu plan --sysfs server -e EVENTS")]
pub struct Args {
    /// Run workloads with known answers on the hardware that is here; exit with 1 if one fails
    #[arg(long)]
    selftest: bool,
    /// Make only the checks of the self-test whose names contain this
    #[arg(long, value_name = "TEXT", requires = "selftest")]
    only: Option<String>,
    /// Only save, in a new folder, what `plan --sysfs` and `list --sysfs` need
    #[arg(long, value_name = "DIR", conflicts_with_all = ["selftest", "json"])]
    snapshot: Option<PathBuf>,
    /// Print one JSON object
    #[arg(short, long)]
    json: bool,
    /// What the self-test runs
    #[arg(long, hide = true, requires = "rounds")]
    workload: Option<Workload>,
    #[arg(long, hide = true, requires = "workload")]
    rounds: Option<u32>,
}

impl Args {
    pub fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        if let Some((workload, rounds)) = self.workload.zip(self.rounds) {
            workload.run(rounds)?;
            return Ok(ExitCode::SUCCESS);
        }
        let machine = Machine::current()?;
        let measured = counters::measure(&machine, machine.core_pmus(), &machine.topology.online);
        if let Some(dir) = &self.snapshot {
            snapshot::save(&machine, &measured, dir)?;
            notice(format_args!(
                "saved; plan for this machine with `pmu plan --sysfs {}`",
                dir.display()
            ));
            return Ok(ExitCode::SUCCESS);
        }

        let catalog = Catalog::new(&machine, global.events_dir.as_deref());
        let mut diagnosis = doctor::examine(&machine, &catalog, &measured)?;
        let only = self.only.unwrap_or_default();
        let passed =
            !self.selftest || doctor::self_test(&machine, &catalog, &only, &mut diagnosis)?;
        match self.json {
            true => crate::view::json::write_line(io::stdout().lock(), &diagnosis)?,
            false => write!(io::stdout(), "{diagnosis}")?,
        }
        Ok(if passed {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}
