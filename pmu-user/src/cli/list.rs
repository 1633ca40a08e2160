//! `pmu list`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use super::global::Global;
use super::machine::MachineArgs;
use super::stderr::notice;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::event::metric::MetricCatalog;
use crate::event::{Catalog, Listing};
use crate::view;

/// List events and metrics, or search their names and descriptions
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu list                   everything
  pmu list l3 miss           names and descriptions that have both words
  pmu list 'sched:*'         names that match a glob
  pmu list sw                one kind: hw, sw, hwcache, pmu, tracepoint or metric
  pmu list --json --cpuid GenuineIntel-6-8F-8 OCR")]
pub struct Args {
    /// Words to look for, a glob of names, or a kind of event
    pattern: Vec<String>,
    /// Print one JSON object
    #[arg(short, long)]
    json: bool,
    #[command(flatten)]
    machine: MachineArgs,
}

impl Args {
    pub fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        let machine = self.machine.machine()?;
        let catalog = Catalog::new(&machine, global.events_dir.as_deref());
        let pattern = self.pattern.join(" ");
        let mut events = match Listing::only_metrics(&pattern) {
            true => Vec::new(),
            false => catalog.list(),
        };
        events.retain(Listing::filter(&pattern));
        let mut warnings = catalog.take_diagnostics();
        let library = MetricCatalog::new(&machine, &catalog);
        let library = library.map_err(|error| {
            let cause = format!("left out the metrics: {error}");
            warnings.push(Diagnostic::new(DiagnosticKind::Event, cause));
        });
        let metrics = library.map_or(Vec::new(), |library| library.list(&pattern));

        let mut out = BufWriter::new(io::stdout().lock());
        if self.json {
            view::list::json(&mut out, &events, &metrics, &warnings)?;
        } else {
            view::list::events(&mut out, &events)?;
            view::list::metrics(&mut out, &metrics)?;
        }
        out.flush()?;
        if events.is_empty() && metrics.is_empty() {
            notice(format_args!("no event matches {pattern:?}"));
        }
        warnings.iter().for_each(notice);
        Ok(ExitCode::SUCCESS)
    }
}
