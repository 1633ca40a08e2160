//! Puts a capture together, in the order that lets nothing slip through.

use std::sync::{Arc, mpsc};

use pmu_common::maps::Offsets;
use rustix::process::Resource;
use tokio::time::Instant;

use super::audit::Audit;
use super::coverage::Coverage;
use super::decode::{BpfDecoder, KernelDecoder};
use super::drain::Drain;
use super::events::Events;
use super::opened::{Birth, Outlets};
use super::options::Sampling;
use super::programs::Loaded;
use super::rings::{self, KernelRings};
use super::sampler::Path;
use super::setup::Setup;
use super::shed::Shed;
use super::{Capture, Phase, existing};
use crate::capture::bpf::{self, Unavailable};
use crate::capture::hotplug::{Watcher, hold_tracepoints};
use crate::capture::target::{Attached, Subject, Watch};
use crate::error::{During, Refusal, Result};
use crate::machine::Machine;
use crate::record::Time;
use crate::sys;

impl Capture {
    /// Opens the events, starts them and runs the target's command.
    ///
    /// It must be called inside a tokio runtime that has I/O and time enabled.
    pub fn start(options: Sampling) -> Result<Self> {
        let mut capture = Self::open(options)?;
        capture.launch()?;
        Ok(capture)
    }

    /// Starts the samplers, unless they are delayed, and runs the command.
    pub(crate) fn launch(&mut self) -> Result<()> {
        if self.attached.target.delay.is_zero() {
            self.begin();
        }
        self.attached.start()
    }

    /// Gets everything ready for [`Self::launch`].
    pub(crate) fn open(options: Sampling) -> Result<Self> {
        let machine = Machine::current()?;
        let attached = Attached::new(options.target.clone(), &machine)?;
        let watch = attached.watch();
        sys::raise_limit(Resource::Nofile);
        let mut notices = Vec::new();
        let offsets = bpf_offsets(&options);
        if let (Err(Unavailable { cause, fix }), false) = (&offsets, options.without_bpf) {
            notices.push(format!("{cause}, so samples take the kernel's slower ring, without uncore reads or memory filters; {fix}"));
        }
        let setup = Setup::new(
            &machine,
            &options,
            watch,
            offsets.as_ref().map(drop),
            &mut notices,
        )?;
        check_some_cpu_runs(&machine, &options, &mut notices);
        let header = existing::header(&machine, &setup)?;

        let ring_bytes = options
            .ring_bytes
            .unwrap_or_else(|| rings::default_bytes(&machine.topology));
        let load = |offsets| Loaded::new(&machine, &options, &setup, watch, offsets, ring_bytes);
        let mut loaded = offsets.ok().map(load).transpose()?;
        let carries_samples = setup
            .samplers
            .iter()
            .any(|sampler| sampler.path == Path::KernelRing);
        let (kernel_bytes, exact) = if carries_samples {
            (ring_bytes, options.ring_bytes.is_some())
        } else {
            (rings::side_band_bytes(&machine.topology), false)
        };
        let kernel = KernelRings::new(
            &machine.topology,
            &setup.groups[0].members[0],
            kernel_bytes,
            exact,
            &mut notices,
        )?;
        let mut drain = Drain::new(
            kernel.rings,
            KernelDecoder::new(&setup, matches!(watch, Watch::Cpus { .. }), machine.cpu_id),
            loaded
                .iter_mut()
                .flat_map(|loaded| loaded.rings.drain(..))
                .collect(),
            BpfDecoder::new(&setup, machine.cpu_id),
        )?;

        let outlets = Outlets {
            samplers: setup.samplers.clone(),
            programs: loaded
                .iter_mut()
                .flat_map(|loaded| loaded.handlers.drain(..))
                .collect(),
            ring_owners: kernel.owners,
        };
        let cgroup = match watch {
            Watch::Cpus {
                cgroup: Some(cgroup),
            } => Some(cgroup.try_clone_to_owned().during("hold the cgroup")?),
            _ => None,
        };
        let (sender, news) = mpsc::channel();
        let mut events = Events::new(
            setup.groups.clone(),
            outlets,
            options.target.clone(),
            cgroup,
            sender,
        );
        if let Some(loaded) = &mut loaded {
            (events.slots, events.stations) = (loaded.slots.take(), loaded.stations.take());
        }
        if let Watch::Threads { inherit } = watch {
            let birth = Birth {
                inherit,
                on_exec: attached.starts_on_exec(),
            };
            let opened = attached.on_threads(&mut notices, |threads| {
                loaded
                    .iter_mut()
                    .try_for_each(|loaded| loaded.watch(threads))?;
                events.open_on_threads(&machine, threads, birth)
            })?;
            if opened.is_empty() {
                return Err(Refusal::new(
                    "the target",
                    "it ended before its events were open",
                    "choose one that is running",
                )
                .into());
            }
            events.keep_on_threads(&machine, opened, birth.on_exec);
        }
        let members = setup
            .groups
            .iter()
            .flat_map(|group| &group.members)
            .map(|member| &member.event);
        let warm = if options.target.hold.is_zero() {
            Vec::new()
        } else {
            hold_tracepoints(members.chain(setup.counters.iter().flatten()))
        };
        let mut programs = loaded.map(|loaded| loaded.programs);
        let watcher =
            Watcher::start_with(&machine, programs.as_mut(), options.target.hold, events)?;

        // The side band is running by now, so whatever this misses comes as a record.
        let with_data = header.events.iter().any(|event| event.fields.addr);
        let running = if options.target.subject == Subject::Command {
            Vec::new()
        } else {
            attached.processes()
        };
        for record in existing::kernel()
            .into_iter()
            .chain(existing::processes(&running, with_data))
        {
            drain.note(Time(0), record);
        }
        Ok(Self {
            shed: matches!(watch, Watch::Threads { inherit: true }).then(Shed::default),
            coverage: Coverage::new(&machine, &attached.target),
            audit: Audit::new(
                setup.samplers,
                programs.as_ref().map(|programs| Arc::clone(&programs.cpus)),
            ),
            header,
            watcher,
            attached,
            drain,
            news,
            programs,
            _warm: warm,
            notices,
            phase: Phase::Delayed,
            samples_left: options.max_samples.unwrap_or(u64::MAX),
            next_check: Instant::now(),
            checks: 0,
        })
    }
}

/// Where things are in this kernel, if BPF is to be used.
fn bpf_offsets(options: &Sampling) -> Result<Offsets, Unavailable> {
    if options.without_bpf {
        return Err(Unavailable {
            cause: "BPF is switched off".into(),
            fix: "leave out --no-bpf".into(),
        });
    }
    bpf::probe()?;
    bpf::kernel_offsets()
}

fn check_some_cpu_runs(machine: &Machine, options: &Sampling, notices: &mut Vec<String>) {
    let chosen = options.target.cpus.iter().flat_map(|cpus| cpus.iter());
    let offline: crate::machine::CpuSet = chosen
        .filter(|&cpu| !machine.topology.online.contains(cpu))
        .collect();
    if !offline.is_empty() {
        notices.push(format!(
            "CPU {offline} is offline, and will be sampled once it comes online"
        ));
    }
}
