//! `pmu events`.

use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::global::Global;
use super::stderr::notice;
use crate::event::{Fetch, Progress};
use crate::machine::{CpuId, Machine};
use crate::view::{Grouped, printable};

const EXAMPLES: &str = "\
Examples:
  pmu events fetch                                for this processor
  pmu events fetch --cpuid GenuineIntel-6-8F-8    for another
  pmu events fetch --from https://mirror.example/perfmon --events-dir /opt/pmu";

/// Manage the vendor's event tables
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Download the vendor's event and metric tables into the cache, or into --events-dir
    #[command(after_help = EXAMPLES)]
    Fetch {
        /// The processor, as in GenuineIntel-6-8F-8, AuthenticAMD-25-11-1 or 0x410fd0c0
        #[arg(long, value_name = "ID")]
        cpuid: Option<CpuId>,
        /// A mirror of the vendor's repository
        #[arg(long, value_name = "URL")]
        from: Option<String>,
    },
}

impl Args {
    pub fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        let Action::Fetch { cpuid, from } = &self.action;
        let mut machine = Machine::current()?;
        if let Some(cpu_id) = *cpuid {
            (machine.cpu_id, machine.pmus) = (cpu_id, Vec::new());
        }
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?;
        let bar = ProgressBar::no_length()
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        let fetch = Fetch {
            machine: &machine,
            from: from.as_deref(),
            dir: global.events_dir.as_deref(),
        };
        let (place, events) = fetch.run(move |Progress { file, done, total }| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
            bar.set_message(printable(file).into_owned());
        })?;
        let (events, cpu_id) = (Grouped(events as u64), machine.cpu_id);
        notice(format_args!(
            "saved {events} events of {cpu_id} in {}",
            place.display()
        ));
        Ok(ExitCode::SUCCESS)
    }
}
