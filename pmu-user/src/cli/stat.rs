//! `pmu stat`: counts events.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, MissedTickBehavior};

use super::control::{ControlArgs, list_events};
use super::counting::{CountArgs, Counting};
use super::global::Global;
use super::output::Output;
use super::signals::StopSignals;
use super::stat_hooks::HookArgs;
use super::stat_output::{CANNOT_WRITE, OutputArgs, StatPrinter};
use super::stderr::notice;
use super::supervisor::{Ending, Message, Supervisor};
use super::target::block_on;
use super::topdown::{StatFlags, TopdownArgs};
use crate::capture::count::{Counters, Snapshot, Totals};
use crate::capture::target::{Attached, CommandExit};
use crate::error::Refusal;
use crate::view::stat::{Times, subject};

/// Count events, and say how far each count can be trusted
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu stat -- make                                count perf's default events for a command
  pmu stat -r 10 -e cycles,instructions -- ./a    the mean of ten runs
  pmu stat -M ipc,TopdownL1 -- ./a                metrics, by name or group
  pmu stat --topdown -r 8 -- ./a                  find the bottleneck in the processor
  pmu stat -p 1234 -I 1000 -j                     a running process, each second, as JSON
  sudo pmu stat -a --per-socket -e uncore_imc/cas_count_read/ --duration 10")]
pub struct Args {
    /// Print what was counted in each interval
    #[arg(short = 'I', long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..))]
    interval_print: Option<u32>,
    /// Stop after this many intervals
    #[arg(long, value_name = "N", requires = "interval_print", value_parser = clap::value_parser!(u64).range(1..))]
    interval_count: Option<u64>,
    /// Run this many times, and print the mean with its standard error
    #[arg(short, long, value_name = "N", default_value_t = 1, conflicts_with = "interval_print", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Also print the totals after the intervals
    #[arg(long)]
    summary: bool,
    /// Stop after this many milliseconds
    #[arg(long, value_name = "MS", conflicts_with = "duration", hide = true)]
    timeout: Option<u32>,
    #[command(flatten)]
    topdown: TopdownArgs,
    #[command(flatten)]
    hooks: HookArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    control: ControlArgs,
    #[command(flatten)]
    count: CountArgs,
}

/// The exit status that says that none of the named events exists on this machine.
const NOTHING_COUNTED: u8 = 3;

/// What one run came to.
struct Run {
    totals: Totals,
    time: Times,
    outcome: Option<CommandExit>,
    interrupted: bool,
}

impl Args {
    fn prepare(
        &self,
        metrics: Option<&[String]>,
        global: &Global,
        for_script: bool,
    ) -> Result<Counting> {
        let mut counting = match metrics {
            Some(metrics) => self.count.prepare_metrics(metrics, global, for_script)?,
            None => self.count.prepare(global, for_script)?,
        };
        let target = &mut counting.target;
        if let Some(ms) = self.timeout {
            target.duration = Some(Duration::from_millis(ms.into()));
        }
        if self.output.metric_only && counting.metrics.list().is_empty() {
            let (rule, fix) = ("there are no metrics", "name some with -M");
            return Err(Refusal::new("--metric-only", rule, fix).into());
        }
        if self.repeat > 1 && target.command.is_empty() && target.duration.is_none() {
            let fix = "give a command or --duration";
            return Err(Refusal::new("--repeat", "the first run would have no end", fix).into());
        }
        Ok(counting)
    }

    fn period(&self) -> Option<Duration> {
        (self.interval_print).map(|ms| Duration::from_millis(ms.into()))
    }

    pub fn run(self, global: &Global) -> Result<ExitCode> {
        if self.topdown.topdown {
            let flags = StatFlags {
                count: &self.count,
                output: &self.output,
                hooks: &self.hooks,
                control: &self.control,
                repeat: self.repeat,
                period: self.period(),
                interval_count: self.interval_count,
                prepare: &|metrics, for_script| self.prepare(Some(metrics), global, for_script),
            };
            return self.topdown.run(&flags, global);
        }
        let counting = self.prepare(None, global, self.output.script_reads_stderr())?;
        let target = &counting.target;
        let control = self.control.open(target)?;
        let split = counting.aggregation.split;
        let (mut report, mut output) = self.output.open(split, self.summary)?;
        block_on(async {
            let signals = StopSignals::catch()?;
            let (mut runs, mut times, mut last) = (Vec::new(), Vec::new(), None);
            for run in 1..=self.repeat {
                self.hooks.before(&signals).await?;
                let started = counting.start()?;
                let supervisor =
                    Supervisor::start(&signals, &started.0, started.1.events(), control.clone());
                output.take().map_or(Ok(()), Output::commit)?;
                let Run {
                    totals,
                    time,
                    outcome,
                    interrupted,
                } = self
                    .run_once(&counting, started, supervisor, &mut report)
                    .await?;
                self.hooks.after(&signals).await?;
                last = outcome;
                match outcome.filter(|_| !interrupted).map(|outcome| outcome.code) {
                    Some(code @ 1..) if self.repeat > 1 => notice(format_args!(
                        "run {run} ended with status {code}, and is part of the mean"
                    )),
                    Some(code @ 129..=192) => notice(format_args!(
                        "the command ended with status {code}, as from signal {}",
                        code - 128
                    )),
                    _ => {}
                }
                // A run that was cut short would spoil the mean of the others.
                if !interrupted || runs.is_empty() {
                    times.push(time);
                    runs.push(totals);
                }
                if interrupted {
                    break;
                }
            }
            let is_unsupported =
                self.count.names_events() && runs.iter().all(Totals::is_unsupported);
            if self.interval_print.is_none() || self.summary {
                let totals = if self.repeat > 1 {
                    Totals::mean(&runs)
                } else {
                    runs.pop().unwrap_or_default()
                };
                report
                    .summary(
                        &totals,
                        &counting.metrics.read(&totals),
                        &subject(target),
                        &times,
                    )
                    .context(CANNOT_WRITE)?;
            }
            Ok(match CommandExit::exit_code(last) {
                ExitCode::SUCCESS if is_unsupported => NOTHING_COUNTED.into(),
                status => status,
            })
        })
    }

    async fn run_once(
        &self,
        counting: &Counting,
        (attached, mut counters): (Attached, Counters),
        mut supervisor: Supervisor,
        report: &mut StatPrinter,
    ) -> Result<Run> {
        let mut intervals = Intervals {
            counting,
            report,
            previous: Snapshot::default(),
            left: self.interval_count,
        };
        let period = self.period();
        let begins = attached.watch_begins();
        let interrupted = (intervals.follow(period, begins, &mut counters, &mut supervisor))
            .await?
            == Ending::Interrupted;
        let mut snapshot = counters.finish()?;
        counters.take_diagnostics().into_iter().for_each(notice);
        if snapshot.elapsed.is_zero() {
            notice(match snapshot.paused.is_zero() {
                true => "nothing was counted: the run ended within the delay of -D",
                false => "nothing was counted: no `enable` came through --control",
            });
        }
        let outcome = attached.finish()?;
        // The command's CPU times would include the pauses.
        let whole = outcome.filter(|_| snapshot.paused.is_zero());
        // Nothing else shows that one of the command's children ran a setuid program.
        let misses = |whole: CommandExit| snapshot.misses_much_of(whole.user + whole.system);
        let ran_out = !interrupted && self.interval_count.is_none();
        if counting.follows_whole_command() && ran_out && whole.is_some_and(misses) {
            snapshot.mark_setuid();
        }
        snapshot.put_timings(whole);
        let totals = Totals::new(&snapshot, counting.aggregation);
        if period.is_some() && intervals.left != Some(0) {
            intervals.print(snapshot)?;
        }
        Ok(Run {
            time: Times {
                elapsed: totals.elapsed,
                user: whole.map(|outcome| outcome.user),
                system: whole.map(|outcome| outcome.system),
            },
            totals,
            outcome,
            interrupted,
        })
    }
}

/// The state of `-I`.
struct Intervals<'a> {
    counting: &'a Counting,
    report: &'a mut StatPrinter,
    previous: Snapshot,
    left: Option<u64>,
}

impl Intervals<'_> {
    /// Prints intervals from when counting `begins` until the last, or the run's end.
    async fn follow(
        &mut self,
        period: Option<Duration>,
        begins: Instant,
        counters: &mut Counters,
        supervisor: &mut Supervisor,
    ) -> Result<Ending> {
        let step = period.unwrap_or(Duration::from_secs(1));
        let mut ticks = tokio::time::interval_at(begins + step, step);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while self.left != Some(0) {
            tokio::select! {
                biased;
                message = supervisor.next() => match message {
                    Message::Ended(ending) => return ending,
                    Message::Report(diagnostic) => notice(diagnostic),
                    Message::Snapshot(_) => {}
                    Message::ListEvents(reply) => {
                        list_events(self.counting.event_names());
                        reply.done();
                    }
                },
                _ = ticks.tick(), if period.is_some() => {
                    counters.take_diagnostics().into_iter().for_each(notice);
                    self.print(counters.read()?)?;
                }
            }
        }
        Ok(Ending::Reached)
    }

    fn print(&mut self, now: Snapshot) -> Result<()> {
        let totals = Totals::new(&now.since(&self.previous), self.counting.aggregation);
        self.report
            .interval(
                &totals,
                &self.counting.metrics.read(&totals),
                now.elapsed + now.paused,
            )
            .context(CANNOT_WRITE)?;
        self.previous = now;
        self.left = self.left.map(|left| left - 1);
        Ok(())
    }
}
