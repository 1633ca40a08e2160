//! `pmu record`

use std::io::IsTerminal;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};

use super::backlog::Backlog;
use super::branches::BranchArgs;
use super::control::ControlArgs;
use super::global::Global;
use super::live::{Consumer, Live};
use super::output::Output;
use super::recording::{Recording, Written};
use super::rotation::RotationArgs;
use super::sampling::SamplingArgs;
use super::stderr::notice;
use super::target::block_on;
use crate::capture::sample::Unwound;
use crate::diagnostic::Diagnostic;
use crate::error::Refusal;
use crate::perfdata::WriteOptions;
use crate::record::{Record, Summary};
use crate::symbols::CacheWriter;
use crate::view::totals;

/// Record samples to a perf.data file
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu record -g -- make                          a command and its children, with stacks
  pmu record -g -M ipc -- ./db                   each function's instructions a cycle
  pmu record -a --duration 10                    the whole machine for ten seconds
  pmu record --read instructions,cache-misses -p 1234
                                                 a process, with counters in every sample
  pmu record -g --overwrite -p 1234              the latest samples, written on SIGUSR2
  pmu record --mem --min-latency 100 -- ./db     slow loads, and who served them")]
pub struct Args {
    /// Write here; `-` is stdout, in perf's pipe format. An earlier file is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,
    /// Compress with zstd; -z3 is level 3
    #[arg(
        short = 'z', long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "1",
        value_parser = clap::value_parser!(i32).range(1..=19)
    )]
    compression_level: Option<i32>,
    /// Print no status line and no totals
    #[arg(short, long)]
    quiet: bool,
    /// Also say how many stacks BPF finished, and how many the recorder did
    #[arg(short, long)]
    verbose: bool,
    /// Leave out the arguments of processes, which may hold secrets
    #[arg(long)]
    no_command_lines: bool,
    /// Record only processes and their mappings
    #[arg(short, long, hide = true)]
    no_samples: bool,
    #[command(flatten)]
    control: ControlArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    rotation: RotationArgs,
    #[command(flatten)]
    branches: BranchArgs,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<ExitCode> {
        let mut sampling = self.branches.add_to(self.sampling.sampling(global));
        if self.no_samples {
            sampling.events = vec!["dummy".into()];
        }
        let (output, file) = Output::create(&self.output)?;
        let pipe = output.is_stdout();
        if file.is_terminal() {
            return Err(Refusal::new(
                "-o",
                "a recording is not text, and this is a terminal",
                "name a file, or use `pmu stream`",
            )
            .into());
        }
        sampling.command_lines = !self.no_command_lines;
        self.rotation.check(output.is_new_file())?;
        let window = self.rotation.window(&mut sampling);
        sampling.target.divert_stdout = pipe;
        block_on(async {
            let mut live = Live::controlled(sampling, &self.control)?;
            live.launch()?;
            let options = WriteOptions {
                pipe,
                zstd_level: self.compression_level,
            };
            let (path, output) = (&self.output, (output, file));
            let recording =
                Recording::new(path, output, live.header(), options, &self.rotation, window)?;
            let status = if self.quiet {
                ProgressBar::hidden()
            } else {
                ProgressBar::new_spinner()
            };
            let status = status.with_style(ProgressStyle::with_template(
                "{spinner} recording for {elapsed}: {wide_msg}",
            )?);
            let mut recorder = Recorder {
                recording,
                quiet: self.quiet,
                cache: CacheWriter::new(live.header(), !self.sampling.no_buildid_cache),
                summary: Summary::default(),
                status,
                backlog: Backlog::begin(),
            };
            let recorded = live.run(&mut recorder).await;
            let Recorder {
                recording,
                cache,
                status,
                backlog,
                ..
            } = recorder;
            // What was recorded until a failure is kept, with its names.
            let (written, unkept) = (recording.finish(), cache.finish());
            status.finish_and_clear();
            drop(backlog);
            unkept.into_iter().for_each(notice);
            let written = recorded.and(written)?;
            if let Some(Unwound {
                in_bpf,
                in_recorder,
            }) = live.unwound().filter(|_| self.verbose)
            {
                notice(format_args!(
                    "{} user stacks were finished in BPF, and {} by the recorder",
                    HumanCount(in_bpf),
                    HumanCount(in_recorder)
                ));
            }
            announce(&written, self.quiet);
            live.finish()
        })
    }
}

/// What a file lacks is told even if the user asked for `quiet`.
fn announce(
    Written {
        path,
        bytes,
        summary,
    }: &Written,
    quiet: bool,
) {
    if !quiet || summary.lost + summary.gap_ns > 0 {
        notice(format_args!(
            "{}; {} written to {}",
            totals(summary),
            HumanBytes(*bytes),
            path.display()
        ));
    }
}

struct Recorder {
    recording: Recording,
    quiet: bool,
    cache: CacheWriter,
    summary: Summary,
    status: ProgressBar,
    backlog: Backlog,
}

impl Recorder {
    /// The status line makes way, unless the terminal is stopped.
    fn tell<T>(status: &ProgressBar, backlog: &Backlog, tell: impl FnOnce() -> T) -> T {
        match backlog.flush() {
            true => status.suspend(tell),
            false => tell(),
        }
    }
}

impl Consumer for Recorder {
    #[inline]
    fn record(&mut self, record: &mut Record) -> Result<()> {
        self.summary.add(record);
        self.cache.observe(record);
        self.recording.write(record)
    }

    fn round(&mut self) -> Result<ControlFlow<()>> {
        let bytes = self.recording.end_round()?;
        if self.backlog.flush() && !self.status.is_hidden() {
            self.status
                .set_message(format!("{}; {}", totals(&self.summary), HumanBytes(bytes)));
            self.status.tick();
        }
        Ok(ControlFlow::Continue(()))
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        Self::tell(&self.status, &self.backlog, || notice(diagnostic));
    }

    fn wants_snapshot(&self, asked: bool) -> bool {
        self.recording.wants_snapshot(asked)
    }

    fn snapshot(&mut self) -> Result<bool> {
        self.cache.checkpoint();
        Self::tell(&self.status, &self.backlog, || {
            let written = self.recording.snapshot()?;
            Ok((written.map(|written| announce(&written, self.quiet))).is_some())
        })
    }
}
