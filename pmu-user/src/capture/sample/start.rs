//! Puts a capture together, in the order that lets nothing slip through.

use std::sync::{Arc, mpsc};

use rustix::process::Resource;

use super::capture::Capture;
use super::command_lines::CommandLines;
use super::coverage::Coverage;
use super::events::SamplingEvents;
use super::exec::Execs;
use super::kernel_rescan::KernelRescan;
use super::losses::Losses;
use super::off_cpu::{self, OffCpu};
use super::options::Sampling;
use super::pauses::Pauses;
use super::process_rescan::ProcessRescan;
use super::programs::SamplingPrograms;
use super::progress::Progress;
use super::rings::KernelRings;
use super::setup::Setup;
use super::sources::{BpfRings, PerfRings, Queued, Reader, RecordSender, RecordSource};
use super::stack_copy;
use super::unmapped::Unmapped;
use super::unwind::Unwinder;
use super::{header, synthesize};
use crate::capture::bpf::{self, Unavailable};
use crate::capture::events::{EventSet, GroupSpec, Outputs};
use crate::capture::hotplug::{HotplugHandler, Watcher, keep_tracepoints_registered};
use crate::capture::target::{Attached, Watch};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::error::{Error, Result, fix_for_limit};
use crate::machine::{CpuSet, Machine};
use crate::plan::sample::CallGraph;
use crate::record::{EventIndex, EventInfo, Time};
use crate::sys;

type Sources = Vec<Box<dyn RecordSource>>;

impl Capture {
    /// Opens the events, starts them and runs the target's command.
    ///
    /// It must be called inside a tokio runtime that has I/O and time enabled.
    /// [`BlockingCapture`](crate::BlockingCapture) needs none.
    pub fn start(options: Sampling) -> Result<Self> {
        let mut capture = Self::open(options)?;
        capture.launch()?;
        Ok(capture)
    }

    /// Gets everything ready for [`Self::launch`].
    pub(crate) fn open(options: Sampling) -> Result<Self> {
        let machine = Machine::current()?;
        let attached = Attached::new(options.target.clone(), &machine)?;
        sys::raise_limit(Resource::Nofile);

        let (mut setup, mut bpf) = prepare(&machine, &options, &attached)?;
        setup.diagnostics.extend(offline_cpus(&machine, &options));
        let mut header = header::describe(&machine, &setup)?;
        header.is_per_task = matches!(attached.watch(), Watch::Threads { .. })
            && options.target.cpus.is_none()
            && !options.sample_cpu;
        let (mut sources, outputs, records) =
            make_rings(&machine, &options, &attached, &mut setup, &mut bpf)?;
        let waits = bpf.as_mut().and_then(|bpf| bpf.waits.take());
        let off_cpu = waits.map(|programs| {
            let event = EventIndex(header.events.len());
            header.events.push(EventInfo::off_cpu(options.call_graph));
            let (off_cpu, source, poller) = OffCpu::new(programs, event);
            sources.push(Box::new(source));
            (off_cpu, poller)
        });
        let (off_cpu, poller) = off_cpu.unzip();
        let reader = Reader::new(sources)?;

        let (reports, later_diagnostics) = mpsc::channel();
        let set = EventSet::new(setup.groups.clone(), outputs, Some(&attached))?;
        let mut events = SamplingEvents::new(set, records.clone(), reports);
        events.waits = poller;
        open_on_threads(&machine, &attached, &mut events, &mut bpf)?;

        let hold = options.target.hold;
        let all = (setup.groups.iter().flat_map(GroupSpec::events))
            .chain(setup.counters.iter().flat_map(|counter| &counter.events));
        let tracepoints = keep_tracepoints_registered(all.filter(|_| !hold.is_zero()));
        let unwinder = Unwinder::new(&header, bpf.as_mut().and_then(|bpf| bpf.unwinder.take()));
        let mut programs = bpf.map(|bpf| bpf.programs);
        let events = Watcher::start_with(&machine, programs.as_mut(), hold, events)?;

        // The side band is running by now, so whatever this misses comes as a record.
        let kernel_rescan = KernelRescan::new(&records);
        for record in synthesize::records(&attached, &header) {
            records.send(Time(0), record);
        }
        let slots = programs.as_ref().map(|programs| Arc::clone(&programs.cpus));
        Ok(Self {
            execs: Execs::new(&attached, &setup),
            command_lines: options.command_lines.then(CommandLines::default),
            pauses: Pauses::new(&setup, options.target.starts_disabled),
            process_rescan: ProcessRescan::new(&header),
            unmapped: Unmapped::default(),
            kernel_rescan,
            coverage: Coverage::new(&machine, options.live_coverage && header.events.len() > 1),
            losses: Losses::new(setup.samplers, slots),
            progress: Progress::new(options.max_samples),
            diagnostics: setup.diagnostics,
            header,
            events,
            attached,
            reader,
            unwinder,
            off_cpu,
            records,
            later_diagnostics,
            programs,
            _tracepoints: tracepoints,
        })
    }
}

/// Decides everything and loads the programs. Without them, it decides for the kernel's ring.
fn prepare(
    machine: &Machine,
    options: &Sampling,
    attached: &Attached,
) -> Result<(Setup, Option<SamplingPrograms>)> {
    let offsets = match options.without_bpf {
        true => Err(Unavailable {
            cause: "BPF is switched off".into(),
            fix: "leave out --no-bpf".into(),
        }),
        false => bpf::probe().and_then(|()| bpf::kernel_offsets()),
    };
    let unavailable = match offsets {
        Ok(offsets) => {
            off_cpu::check(options, Ok(()))?;
            let setup = Setup::new(machine, options, attached.watch(), Ok(()))?;
            match SamplingPrograms::load(machine, options, &setup, attached, offsets) {
                Err(error @ Error::System { .. }) if options.target.hold.is_zero() => error.into(),
                loaded => return Ok((setup, Some(loaded?))),
            }
        }
        Err(unavailable) => unavailable,
    };
    off_cpu::check(options, Err(&unavailable))?;
    let mut setup = Setup::new(machine, options, attached.watch(), Err(&unavailable))?;
    if !options.without_bpf {
        let Unavailable { cause, fix } = unavailable;
        let fix = fix_for_limit(&cause).map_or(fix, Into::into);
        let cause = format!(
            "{cause}, so samples take the kernel's slower ring, without uncore reads or memory filters"
        );
        setup
            .diagnostics
            .insert(0, Diagnostic::new(DiagnosticKind::Bpf, cause).fix(fix));
    }
    Ok((setup, None))
}

/// Makes the kernel's rings. The sources are those, BPF's and a queue for other records.
fn make_rings(
    machine: &Machine,
    options: &Sampling,
    attached: &Attached,
    setup: &mut Setup,
    bpf: &mut Option<SamplingPrograms>,
) -> Result<(Sources, Outputs, RecordSender)> {
    let (kernel, shrunk) = KernelRings::new(&machine.topology, setup, options.ring_bytes)?;
    setup.diagnostics.extend(shrunk);
    if matches!(options.call_graph, CallGraph::Unwind { .. }) {
        stack_copy::fit(&mut setup.groups, kernel.bytes);
    }
    let [ring_owners, copy_ring_owners] = kernel.owners;
    let (ids, new_ids) = mpsc::channel();
    let mut outputs = Outputs {
        ring_owners,
        copy_ring_owners,
        ids: Some(ids),
        ..Outputs::default()
    };
    let threads_share_events = matches!(attached.watch(), Watch::Cpus { .. });
    let (queued, records) = Queued::new();
    let mut sources: Sources = vec![
        Box::new(queued),
        Box::new(PerfRings::new(
            kernel.rings,
            setup,
            threads_share_events,
            new_ids,
            machine.cpu_id,
        )),
    ];
    if let Some(bpf) = bpf {
        outputs.programs = std::mem::take(&mut bpf.handlers);
        sources.push(Box::new(BpfRings::new(
            std::mem::take(&mut bpf.rings),
            setup,
            machine.cpu_id,
        )));
    }
    Ok((sources, outputs, records))
}

/// Opens the events that follow threads, and has BPF watch those. The watcher opens all others.
fn open_on_threads(
    machine: &Machine,
    attached: &Attached,
    events: &mut SamplingEvents,
    bpf: &mut Option<SamplingPrograms>,
) -> Result<()> {
    if let Some(bpf) = bpf {
        (events.counters, events.uncore) = (bpf.counters.take(), bpf.uncore.take());
    }
    let Watch::Threads { inherit } = attached.watch() else {
        return Ok(());
    };
    let missed = attached.on_threads(|tids| {
        (bpf.iter_mut()).try_for_each(|bpf| bpf.watch(tids, attached.starts_on_exec()))?;
        events.follow(machine, tids, inherit)
    })?;
    missed.into_iter().for_each(|missed| events.report(missed));
    Ok(())
}

fn offline_cpus(machine: &Machine, options: &Sampling) -> Option<Diagnostic> {
    let chosen = options.target.cpus.iter().flat_map(|cpus| cpus.iter());
    let offline: CpuSet = chosen
        .filter(|&cpu| !machine.topology.online.contains(cpu))
        .collect();
    let cause = format!("CPU {offline} is offline, and will be sampled once it comes online");
    (!offline.is_empty()).then(|| Diagnostic::new(DiagnosticKind::Target, cause))
}
