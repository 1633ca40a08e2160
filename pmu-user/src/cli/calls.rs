//! `pmu calls`: measures each call of some functions.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::control::ControlArgs;
use super::global::Global;
use super::output::Output;
use super::signals::{StopSignals, watch_command};
use super::stderr::notice;
use super::target::{TargetArgs, block_on};
use crate::analysis::calls::CallReport;
use crate::analysis::metric::Metrics;
use crate::capture::calls::{CallCapture, CallCounters, CallOptions};
use crate::capture::probe;
use crate::capture::target::CommandExit;
use crate::event::{Catalog, metric};
use crate::machine::Machine;
use crate::symbols::call_sites::split_patterns;
use crate::view::calls::{write_json, write_text};

/// Count every call of some functions, with its latency and its counters
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sudo pmu calls -f malloc,free -- ./a                         calls and latency
  sudo pmu calls -f 'db::scan*' -e page-faults -M ipc -- ./a   with counters and metrics
  sudo pmu calls -f commit -p 1234 --duration 10               in a running process
  sudo pmu calls -f init -x ./plugin.so -- ./a                 in a library that it loads later")]
#[command(mut_args = without_cpus)]
pub struct Args {
    /// Measure these functions: names as `pmu report` prints them, or globs with * and ?
    #[arg(short, long = "function", value_name = "PATTERNS", required = true)]
    functions: Vec<String>,
    /// Look for them only in this file, which may be loaded or started later
    #[arg(short = 'x', long = "exec", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Count these events for each call
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
    /// Work out these metrics or groups of them (see `pmu list metric`), or NAME=FORMULA
    #[arg(short = 'M', long, value_name = "METRICS")]
    metrics: Vec<String>,
    /// Print one JSON object. On stdout, it sends the command's own output to stderr
    #[arg(short, long)]
    json: bool,
    /// Write the report here
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    target: TargetArgs,
}

/// The flags that watch whole CPUs are still parsed, so that their refusal can say why.
fn without_cpus(arg: clap::Arg) -> clap::Arg {
    let is_target = arg
        .get_help_heading()
        .is_some_and(|heading| heading.starts_with("Target"));
    match arg.get_id().as_str() {
        "all_cpus" | "cpu" | "cgroup" => arg.hide(true),
        _ if is_target => arg.help_heading("Target"),
        _ => arg,
    }
}

impl Args {
    pub fn run(self, global: &Global) -> Result<ExitCode> {
        let (machine, mut target) = (Machine::current()?, self.target.target());
        let catalog = Catalog::new(&machine, global.events_dir.as_deref());
        let mut groups = catalog.parse(&self.events)?;
        let metrics = metric::select(
            &machine,
            &catalog,
            &self.metrics,
            &mut groups,
            &probe::least_coverage(&machine, None),
        )?;
        let mut diagnostics = catalog.take_diagnostics();
        diagnostics.extend(metrics.iter().filter_map(metric::Metric::absence));
        let metrics = Metrics::new(metrics, &machine.topology, &target);
        let mut counters = CallCounters::plan(&machine, groups)?;
        diagnostics.append(&mut counters.diagnostics);

        ControlArgs::default().open(&target)?;
        let (output, file) = Output::create(&self.output)?;
        target.divert_stdout = self.json && output.is_stdout();
        let options = CallOptions {
            target,
            patterns: self
                .functions
                .iter()
                .flat_map(|list| split_patterns(list))
                .collect(),
            files: &self.files,
            counters: &counters,
        };
        let (mut measured, exit) = block_on(async {
            let mut signals = StopSignals::catch()?;
            let mut capture = CallCapture::open(&machine, &options)?;
            capture.launch()?;
            watch_command(capture.attached.command_handle());
            if options.target.command.is_empty() && options.target.duration.is_none() {
                notice("the probes are in place; Ctrl-C prints the report");
            }
            tokio::select! {
                () = signals.received() => {}
                ended = capture.run() => ended?,
            }
            Ok(capture.finish()?)
        })?;
        measured.diagnostics.splice(..0, diagnostics);

        let report = CallReport::new(measured, &counters, &metrics);
        let mut out = BufWriter::new(file);
        match self.json {
            true => write_json(&report, &mut out)?,
            false => write_text(&report, &mut out)?,
        }
        out.flush()?;
        output.commit()?;
        Ok(CommandExit::exit_code(exit))
    }
}
