//! Puts the probes in place, in the order that lets no call slip through, and takes them out again.

use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use pmu_common::calls::{CallControl, CallTotals, Site};
use pmu_common::maps::Config;
use rustix::process::Resource;
use zerocopy::{FromBytes, FromZeros};

use super::calibrate::{self, ProbeCosts};
use super::counters::{CallCounters, OpenCounters};
use super::sweep;
use super::totals::{FunctionTotals, write_lanes};
use super::uprobes::Uprobes;
use crate::capture::bpf::{self, NEW_PROCESSES_BYTES, Programs, Sizes, Unavailable};
use crate::capture::hotplug::Watcher;
use crate::capture::sample::running_processes;
use crate::capture::target::{Attached, CommandExit, Target, TargetKind};
use crate::diagnostic::Diagnostic;
use crate::error::{During, Refusal, Result};
use crate::machine::Machine;
use crate::record::{Record, Tid, Time};
use crate::symbols::call_sites::{self, CallSite, CallSites, NamedFunction};
use crate::sys::{self, BpfRing, CalibrationCode, Ring, SharedArray};

/// What to measure.
pub struct CallOptions<'a> {
    pub target: Target,
    pub patterns: Vec<&'a str>,
    /// Look for the functions in these files alone.
    pub files: &'a [PathBuf],
    pub counters: &'a CallCounters,
}

/// What a run came to.
pub struct Measured {
    pub functions: Vec<(NamedFunction, FunctionTotals)>,
    pub costs: ProbeCosts,
    pub diagnostics: Vec<Diagnostic>,
}

/// A target with its probes.
pub struct CallCapture {
    uprobes: Uprobes,
    watcher: Option<Watcher<OpenCounters>>,
    programs: Programs,
    pub attached: Attached,
    control: SharedArray<CallControl>,
    totals: SharedArray<CallTotals>,
    functions: Vec<NamedFunction>,
    costs: ProbeCosts,
    diagnostics: Vec<Diagnostic>,
}

impl CallCapture {
    /// Gets everything ready for [`Self::run`].
    pub fn open(machine: &Machine, options: &CallOptions) -> Result<Self> {
        check_target(&options.target)?;
        let attached = Attached::new(options.target.clone(), machine)?;
        sys::raise_limit(Resource::Nofile);
        let mut uprobes = Uprobes::new()?;
        let CallSites {
            functions,
            files,
            sites,
            mut diagnostics,
        } = find_sites(&attached, options)?;
        let code = CalibrationCode::new().during("map the code on which probes are calibrated")?;
        let own_sites = Vec::from_iter(calibrate::sites(files.len(), functions.len()));
        let mut define = |sites: &[CallSite]| -> Result<Vec<usize>> {
            let file = |site: &CallSite| files.get(site.file).unwrap_or(&code.file);
            sites
                .iter()
                .map(|site| uprobes.add(file(site), site.offset))
                .collect()
        };
        let (positions, own_positions) = (define(&sites)?, define(&own_sites)?);

        let all_functions = functions.len() + CalibrationCode::FUNCTIONS.len();
        let mut programs = load(machine, options, uprobes.positions(), all_functions)?;
        let control: SharedArray<CallControl> = programs.shared("CALL_CONTROL", 1)?;
        let table: SharedArray<Site> = programs.shared("CALL_SITES", uprobes.positions())?;
        let totals: SharedArray<CallTotals> = programs.shared("CALL_TOTALS", all_functions)?;
        let handler = programs.probe_handler("call_site")?;
        let watcher = options
            .counters
            .open(machine, &mut programs, options.target.hold)?;

        // The target's sites mean nothing yet, so our own calls of its libraries do not count.
        publish(&table, &own_sites, &own_positions);
        let calibrate = || {
            uprobes.attach(handler.as_fd())?;
            let tid = Tid(rustix::thread::gettid().as_raw_pid().cast_unsigned());
            programs.watch_threads(&[tid], false)?;
            control[0].enabled.set(1);
            let costs = calibrate::measure(&code, &totals[functions.len()..]);
            control[0].enabled.set(0);
            costs
        };
        // With this thread's end, the probes leave our process.
        let costs = std::thread::scope(|scope| scope.spawn(calibrate).join());
        let costs = costs.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        (control[0].costs.iter().zip(&costs.0)).for_each(|(lanes, cost)| write_lanes(lanes, cost));
        write_lanes(&control[0].first_step, &options.counters.page_fault());
        publish(&table, &sites, &positions);

        let children = has_children(&options.target);
        if children && uprobes.swaps_events() {
            programs.hook_as("new_process", "sched_process_fork")?;
        }
        diagnostics.extend(attached.on_threads(|threads| {
            programs.watch_threads(threads, options.target.kind == TargetKind::Command)?;
            uprobes.follow(threads, children)
        })?);
        Ok(Self {
            uprobes,
            watcher,
            programs,
            attached,
            control,
            totals,
            functions,
            costs,
            diagnostics,
        })
    }

    /// Runs the target's command. Unless there is a delay, calls count from now on.
    pub fn launch(&mut self) -> Result<()> {
        self.control[0]
            .enabled
            .set(self.attached.target.delay.is_zero().into());
        self.attached.start()
    }

    /// Waits for the target's end. It may be cancelled.
    pub async fn run(&mut self) -> Result<()> {
        let enable = async {
            tokio::time::sleep_until(self.attached.watch_begins()).await;
            self.control[0].enabled.set(1);
            std::future::pending().await
        };
        tokio::select! {
            ended = self.attached.ended() => ended,
            failed = anchor_new_processes(self.programs.map("NEW_PROCESSES")?, &mut self.uprobes) => {
                failed.during("follow new processes")
            }
            failed = sweep::run(self.programs.map("CALL_STATE")?) => {
                failed.during("forget the calls of threads that have ended")
            }
            never = enable => never,
        }
    }

    /// Removes the probes, and then ends the command if it still runs.
    pub fn finish(mut self) -> Result<(Measured, Option<CommandExit>)> {
        self.control[0].enabled.set(0);
        // This waits for the programs that are running.
        drop(self.uprobes);
        self.diagnostics.extend(self.programs.diagnostics());
        if let Some(mut watcher) = self.watcher {
            watcher.stop();
            self.diagnostics.append(&mut watcher.lock().diagnostics);
        }
        let totals = self
            .totals
            .iter()
            .map(|totals| FunctionTotals::read(totals, self.costs.least_ns()));
        let functions = self.functions.into_iter().zip(totals).collect();
        let measured = Measured {
            functions,
            costs: self.costs,
            diagnostics: self.diagnostics,
        };
        Ok((measured, self.attached.finish()?))
    }
}

fn check_target(target: &Target) -> Result<(), Refusal> {
    let subject = match target.kind {
        _ if target.cpus.is_some() => "-C",
        TargetKind::Cgroup(_) => "-G",
        TargetKind::Machine => "the whole machine, which is the target if none is given",
        _ => return Ok(()),
    };
    let rule = "probes would have to go into every process that runs the same files";
    Err(Refusal::new(subject, rule, "give a command, -p or -t"))
}

fn has_children(target: &Target) -> bool {
    !matches!(target.kind, TargetKind::Threads(_))
}

fn find_sites(attached: &Attached, options: &CallOptions) -> Result<CallSites, Refusal> {
    let mut programs = if options.target.kind == TargetKind::Command {
        call_sites::Programs::of_command(&options.target.command)?
    } else {
        let records = running_processes(&attached.processes(), false, Time(0));
        call_sites::Programs::of_mappings(records.iter().filter_map(|record| match record {
            Record::Mmap(mmap) => Some(mmap),
            _ => None,
        }))
    };
    options
        .files
        .iter()
        .try_for_each(|file| programs.choose(file))?;
    programs.call_sites(&options.patterns, options.counters.events().len() > 0)
}

/// Loads the object, and the programs that know the target's threads.
fn load(
    machine: &Machine,
    options: &CallOptions,
    call_sites: usize,
    called_functions: usize,
) -> Result<Programs> {
    let offsets = bpf::probe().and_then(|()| bpf::kernel_offsets());
    let offsets = offsets.map_err(|Unavailable { cause, fix }| {
        Refusal::new("calls", format!("they are summed in BPF, and {cause}"), fix)
    })?;
    let counters = options.counters.events().len() as u64;
    let config = Config {
        counters,
        watch_children: has_children(&options.target).into(),
        pid_namespace: bpf::pid_namespace()?,
        offsets,
        mm_xol_area: if counters > 0 {
            bpf::xol_area_offset()?
        } else {
            0
        },
        ..Config::new_zeroed()
    };
    let sizes = Sizes {
        threads: bpf::MOST_THREADS,
        call_sites,
        called_functions,
        ..Sizes::default()
    };
    let mut programs = Programs::load(machine, config, sizes, options.target.hold)?;
    programs.hook("sched_process_fork")?;
    if options.target.kind == TargetKind::Command {
        programs.hook("task_rename")?;
    }
    Ok(programs)
}

fn publish(table: &[Site], sites: &[CallSite], positions: &[usize]) {
    for (site, &position) in sites.iter().zip(positions) {
        let entry = &table[position];
        entry.actions.set(site.actions.bits());
        entry.execution.set(site.execution as u64);
        entry.function.set(site.function as u64);
        entry.frame_bytes.set(site.frame_bytes);
    }
}

/// It ends only by failing.
async fn anchor_new_processes(ring: OwnedFd, uprobes: &mut Uprobes) -> std::io::Result<()> {
    let wakeups = sys::watch_readable(ring.try_clone()?)?;
    let mut ring = BpfRing::map(ring, NEW_PROCESSES_BYTES as usize)?;
    loop {
        wakeups.readable().await?.clear_ready();
        while let Some(message) = ring.peek() {
            u32::read_from_bytes(message)
                .into_iter()
                .for_each(|pid| uprobes.anchor(Tid(pid)));
            ring.pop();
        }
        ring.release();
    }
}
