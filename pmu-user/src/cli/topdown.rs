//! `pmu stat --topdown`: counts its way down the tree, in one run, in several or in intervals.

use std::cell::Cell;
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, MissedTickBehavior};

use super::control::{ControlArgs, list_events};
use super::counting::{CountArgs, Counting};
use super::global::Global;
use super::output::Output;
use super::signals::StopSignals;
use super::stat_hooks::HookArgs;
use super::stat_output::{OutputArgs, StatPrinter};
use super::stderr::notice;
use super::supervisor::{Ending, Message, Supervisor};
use super::target::block_on;
use super::topdown_steps::{Extent, Progress, Steps};
use crate::capture::count::{Counters, Snapshot, Totals};
use crate::capture::probe;
use crate::capture::state::{State, Switchable};
use crate::capture::target::{Attached, CommandExit};
use crate::error::Error;
use crate::event::Catalog;
use crate::event::metric::MetricCatalog;
use crate::machine::{Machine, Vendor};

/// One run counts this many levels. Each further one would leave every event less of the time.
const LEVELS_AT_ONCE: usize = 3;

#[derive(clap::Args)]
pub struct TopdownArgs {
    /// Find the bottleneck in the processor; with -r or -I, one level after another
    #[arg(long, conflicts_with_all = ["event", "metrics", "detailed", "null", "summary"])]
    pub topdown: bool,
    /// Go no deeper than this level; 0 is the deepest
    #[arg(long, value_name = "LEVEL", requires = "topdown")]
    td_level: Option<usize>,
}

/// The flags of `stat` that apply.
pub struct StatFlags<'a> {
    pub count: &'a CountArgs,
    pub output: &'a OutputArgs,
    pub hooks: &'a HookArgs,
    pub control: &'a ControlArgs,
    pub repeat: u32,
    pub period: Option<Duration>,
    pub interval_count: Option<u64>,
    /// Plans the counting of these metrics. The flag asks for fewer notices.
    pub prepare: &'a dyn Fn(&[String], bool) -> Result<Counting>,
}

impl TopdownArgs {
    pub fn run(&self, stat: &StatFlags, global: &Global) -> Result<ExitCode> {
        let machine = Machine::current()?;
        let catalog = Catalog::new(&machine, global.events_dir.as_deref());
        let known = MetricCatalog::new(&machine, &catalog)?;
        let (nodes, target) = (known.topdown()?, stat.count.target());
        let coverage = probe::least_coverage(&machine, target.cpus.as_ref());
        let at_once = stat.repeat == 1 && stat.period.is_none();
        let is_intel = machine.cpu_id.vendor() == Some(Vendor::Intel);
        let has_told = Cell::new(stat.output.script_reads_stderr());
        let mut steps = Steps {
            nodes: &nodes,
            depth: match self.td_level {
                None if at_once => LEVELS_AT_ONCE,
                None | Some(0) => usize::MAX,
                Some(level) => level,
            },
            fit: &|metrics| known.fit_together(metrics, &coverage),
            prepare: &|metrics| (stat.prepare)(metrics, has_told.replace(true)),
            deeper: (catalog.missing_tables().filter(|_| is_intel))
                .map(|_| "Intel's tables may go deeper: get them with `pmu events fetch`.".into()),
            progress: Progress::default(),
        };
        let first = steps.first(if at_once {
            Extent::Everything
        } else {
            Extent::WhatFits
        })?;
        let control = stat.control.open(&first.target)?;
        let (printer, mut output) = stat.output.open(first.aggregation.split, false)?;
        let mut walk = Walk {
            stat,
            steps,
            printer,
        };
        block_on(async {
            let (signals, mut next, mut last) = (StopSignals::catch()?, Some(first), None);
            for runs_left in (0..stat.repeat).rev() {
                let Some(counting) = next.take() else {
                    break;
                };
                stat.hooks.before(&signals).await?;
                let (mut attached, counters) = counting.start()?;
                let events = Arc::new(Mutex::new(Current::new(&counters)));
                let supervisor =
                    Supervisor::start(&signals, &attached, events.clone(), control.clone());
                output.take().map_or(Ok(()), Output::commit)?;
                let ending = walk
                    .run(counting, counters, &mut attached, &events, supervisor)
                    .await?;
                last = attached.finish()?;
                stat.hooks.after(&signals).await?;
                next = match runs_left {
                    _ if ending == Ending::Interrupted => None,
                    0 => None,
                    1 => walk.steps.next(Extent::WhatIsNeeded)?,
                    _ => walk.steps.next(Extent::WhatFits)?,
                };
            }
            if stat.period.is_none() {
                walk.steps.print(&mut walk.printer, None)?;
            }
            Ok(CommandExit::exit_code(last))
        })
    }
}

struct Walk<'a> {
    stat: &'a StatFlags<'a>,
    steps: Steps<'a>,
    printer: StatPrinter,
}

impl Walk<'_> {
    /// Follows one run to its end. Each interval is a step, and otherwise the run is one.
    async fn run(
        &mut self,
        mut counting: Rc<Counting>,
        mut counters: Counters,
        attached: &mut Attached,
        events: &Mutex<Current>,
        mut supervisor: Supervisor,
    ) -> Result<Ending> {
        let (period, mut left) = (self.stat.period, self.stat.interval_count);
        let (begins, step) = (
            attached.watch_begins(),
            period.unwrap_or(Duration::from_secs(1)),
        );
        let mut ticks = tokio::time::interval_at(begins + step, step);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let time = || period.map(|_| Instant::now() - begins);
        let current = || events.lock().unwrap_or_else(PoisonError::into_inner);
        let mut previous = Snapshot::default();
        if period.is_some() {
            counting.keep_following(attached);
        }
        let ending = loop {
            tokio::select! {
                biased;
                message = supervisor.next() => match message {
                    Message::Ended(ending) => break ending?,
                    Message::Report(diagnostic) => notice(diagnostic),
                    Message::Snapshot(_) => {}
                    Message::ListEvents(reply) => {
                        list_events(counting.event_names());
                        reply.done();
                    }
                },
                _ = ticks.tick(), if period.is_some() => {
                    let now = counters.read()?;
                    self.end_step(&counting, &mut counters, &now.since(&previous), time())?;
                    left = left.map(|left| left - 1);
                    if left == Some(0) {
                        return Ok(Ending::Reached);
                    }
                    let next = match self.steps.next(Extent::WhatFits)? {
                        Some(next) => next,
                        None => self.steps.first(Extent::WhatFits)?,
                    };
                    previous = now;
                    if !Rc::ptr_eq(&next, &counting) {
                        current().events = None;
                        drop(counters);
                        (counters, previous) = (next.open(attached)?, Snapshot::default());
                        current().replace(&counters)?;
                        counting = next;
                        ticks.reset();
                    }
                }
            }
        };
        let last = counters.finish()?.since(&previous);
        // The target may have ended between two intervals.
        if period.is_none() || !last.elapsed.is_zero() {
            self.end_step(&counting, &mut counters, &last, time())?;
        }
        Ok(ending)
    }

    fn end_step(
        &mut self,
        counting: &Rc<Counting>,
        counters: &mut Counters,
        counted: &Snapshot,
        time: Option<Duration>,
    ) -> Result<()> {
        counters.take_diagnostics().into_iter().for_each(notice);
        self.steps
            .add(counting, Totals::new(counted, counting.aggregation));
        match time {
            Some(_) => self.steps.print(&mut self.printer, time),
            None => Ok(()),
        }
    }
}

/// The events of the present step. Their state outlasts them, and passes to those of the next.
struct Current {
    state: State,
    events: Option<Arc<Mutex<dyn Switchable>>>,
}

impl Current {
    fn new(counters: &Counters) -> Self {
        let events = counters.events();
        let state = events
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .state();
        Self {
            state,
            events: Some(events),
        }
    }

    fn replace(&mut self, counters: &Counters) -> Result<(), Error> {
        self.events = Some(counters.events());
        self.change(self.state)
    }
}

impl Switchable for Current {
    fn state(&self) -> State {
        self.state
    }

    fn change(&mut self, state: State) -> Result<(), Error> {
        self.state = state;
        (self.events.iter()).try_for_each(|events| {
            events
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .switch(state)
        })
    }
}
