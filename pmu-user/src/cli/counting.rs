//! What `stat` and `serve` share: the flags that say what to count, and the way to open it.

use anyhow::Result;

use super::control::ControlArgs;
use super::filter::FilterArgs;
use super::global::Global;
use super::level::LevelArgs;
use super::stderr::notice;
use super::target::TargetArgs;
use crate::analysis::metric::Metrics;
use crate::capture::count::{
    AggrMode, Aggregation, Counters, CountingGroup, Threading, always_zero, check_target,
    ignored_level,
};
use crate::capture::probe;
use crate::capture::rights::narrow_to_user;
use crate::capture::target::{Attached, Target, TargetKind};
use crate::event::{Catalog, metric};
use crate::machine::Machine;
use crate::plan::Request;

const DEFAULT_EVENTS: &str = "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";
/// What each `-d` adds.
const DETAILS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

#[derive(clap::Args)]
pub struct CountArgs {
    #[command(flatten)]
    filters: FilterArgs,
    /// Count these events, and not perf's default ones
    #[arg(id = "event", short, long, value_name = "EVENTS")]
    events: Vec<String>,
    /// Work out these metrics or groups of them (see `pmu list metric`), or NAME=FORMULA
    #[arg(short = 'M', long, value_name = "METRICS")]
    metrics: Vec<String>,
    /// Add cache events; up to three times for more
    #[arg(short, long, action = clap::ArgAction::Count)]
    detailed: u8,
    /// Leave out the threads and processes that the target starts
    #[arg(short = 'i', long)]
    no_inherit: bool,
    /// Count nothing, and give only the times
    #[arg(short, long, conflicts_with_all = ["event", "metrics", "detailed"], hide = true)]
    null: bool,
    #[command(flatten)]
    level: LevelArgs,
    #[command(flatten)]
    split: SplitArgs,
    /// Keep apart the uncore boxes and the kinds of hybrid core that one name stands for
    #[arg(long)]
    no_merge: bool,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(clap::Args)]
#[group(multiple = false)]
struct SplitArgs {
    /// Give counts for each CPU
    #[arg(short = 'A', long, visible_alias = "per-cpu")]
    no_aggr: bool,
    /// For each core
    #[arg(long)]
    per_core: bool,
    /// For each cluster of cores
    #[arg(long)]
    per_cluster: bool,
    /// For each last-level cache
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "L3", value_parser = last_level)]
    per_cache: Option<()>,
    /// For each die
    #[arg(long)]
    per_die: bool,
    /// For each NUMA node
    #[arg(long)]
    per_node: bool,
    /// For each socket
    #[arg(long)]
    per_socket: bool,
    /// For each thread that the target has at the start
    #[arg(long)]
    per_thread: bool,
}

fn last_level(text: &str) -> Result<(), &'static str> {
    let is_last = text.trim().eq_ignore_ascii_case("L3");
    let rule = "pmu knows only the last level, L3; use --per-cluster or --per-core for L2";
    is_last.then_some(()).ok_or(rule)
}

impl SplitArgs {
    /// The split, and the flag that asked for it.
    fn chosen(&self) -> (AggrMode, &'static str) {
        let choices = [
            (self.no_aggr, AggrMode::Cpu, "-A"),
            (self.per_core, AggrMode::Core, "--per-core"),
            (self.per_cluster, AggrMode::Cluster, "--per-cluster"),
            (self.per_cache.is_some(), AggrMode::Cache, "--per-cache"),
            (self.per_die, AggrMode::Die, "--per-die"),
            (self.per_node, AggrMode::Node, "--per-node"),
            (self.per_socket, AggrMode::Socket, "--per-socket"),
            (self.per_thread, AggrMode::Thread, "--per-thread"),
        ];
        let chosen = choices.into_iter().find(|&(given, ..)| given);
        chosen.map_or((AggrMode::Whole, ""), |(_, split, flag)| (split, flag))
    }
}

/// Everything that is settled before a run.
pub struct Counting {
    machine: Machine,
    groups: Vec<CountingGroup>,
    threading: Threading,
    pub target: Target,
    pub aggregation: Aggregation,
    pub metrics: Metrics,
}

impl CountArgs {
    pub fn names_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn target(&self) -> Target {
        self.target.target()
    }

    /// Plans the events, and warns of what will not count. `for_script` says that a script reads
    /// stderr, which then hears nothing that the events' names already tell.
    pub fn prepare(&self, global: &Global, for_script: bool) -> Result<Counting> {
        self.prepare_metrics(&self.metrics, global, for_script)
    }

    /// The same with `metrics` in place of those of `-M`.
    pub fn prepare_metrics(
        &self,
        metrics: &[String],
        global: &Global,
        for_script: bool,
    ) -> Result<Counting> {
        let (machine, target) = (Machine::current()?, self.target());
        let mut lists: Vec<&str> = self.events.iter().map(String::as_str).collect();
        let is_default = lists.is_empty() && metrics.is_empty() && !self.null;
        if is_default {
            lists.push(DEFAULT_EVENTS);
        }
        lists.extend(DETAILS.iter().take(self.detailed.into()));
        let catalog = Catalog::new(&machine, global.events_dir.as_deref());
        let mut groups = catalog.parse_filtered(&lists, &self.filters.0)?;
        let metrics = {
            let coverage = &probe::least_coverage(&machine, target.cpus.as_ref());
            match is_default {
                true => metric::add_defaults(&machine, &catalog, &mut groups, coverage)?,
                false => metric::select(&machine, &catalog, metrics, &mut groups, coverage)?,
            }
        };
        (self.level.level()).apply(groups.iter_mut().flat_map(|group| &mut group.events))?;
        let mut notices = catalog.take_diagnostics();
        let events = groups.iter().flat_map(|group| &group.events);
        notices.extend(events.filter_map(ignored_level).filter(|_| !for_script));
        let narrowed = narrow_to_user(groups.iter_mut().flat_map(|group| &mut group.events));
        notices.extend(narrowed.filter(|_| !for_script));
        let events = groups.iter().flat_map(|group| &group.events);
        notices.extend(always_zero(events).filter(|_| !for_script));

        let request = Request::counting(groups);
        let plan = probe::plan(&machine, request, target.cpus.as_ref())?;
        notices.extend(plan.diagnostics.iter().cloned());
        let groups = CountingGroup::all(&machine, &plan, &mut notices);
        let (split, flag) = self.split.chosen();
        check_target(
            &target,
            split,
            flag,
            groups.iter().all(CountingGroup::is_uncore),
        )?;
        notices.into_iter().for_each(notice);
        Ok(Counting {
            metrics: Metrics::new(metrics, &machine.topology, &target),
            machine,
            groups,
            threading: Threading {
                per_thread: split == AggrMode::Thread,
                no_inherit: self.no_inherit,
            },
            target,
            aggregation: Aggregation {
                split,
                by_pmu: self.no_merge,
            },
        })
    }
}

impl Counting {
    /// Whether the events are to see all that the command and its children do.
    pub fn follows_whole_command(&self) -> bool {
        let target = &self.target;
        target.kind == TargetKind::Command
            && target.begins_at_once()
            && target.duration.is_none()
            && !self.threading.no_inherit
    }

    pub fn event_names(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().flat_map(CountingGroup::names)
    }

    /// Opens the events and runs the command. Unless there is a delay, counting has begun.
    pub fn start(&self) -> Result<(Attached, Counters)> {
        let mut attached = Attached::new(self.target.clone(), &self.machine)?;
        let counters = self.open(&attached)?;
        counters.switch(self.target.first_state())?;
        attached.start()?;
        Ok((attached, counters))
    }

    /// Opens the events, which wait to be switched on.
    pub fn open(&self, attached: &Attached) -> Result<Counters> {
        let mut counters = Counters::open(&self.machine, &self.groups, attached, self.threading)?;
        counters.take_diagnostics().into_iter().for_each(notice);
        Ok(counters)
    }

    /// Lets [`Self::open`] be called on a target that has been started.
    pub fn keep_following(&self, attached: &mut Attached) {
        attached.keep_following(!self.threading.no_inherit);
    }
}

/// Begins counting once the delay is over, if there is one. It may be cancelled.
pub async fn after_delay(attached: &Attached, counters: &mut Counters) -> Result<()> {
    ControlArgs::default().open(&attached.target)?;
    if !attached.target.delay.is_zero() {
        tokio::time::sleep_until(attached.watch_begins()).await;
        counters.begin()?;
    }
    Ok(())
}
