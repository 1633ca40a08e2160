//! From options to groups of samplers: at which rate, with which fields, through which ring.

use perf_event_open_sys::bindings::perf_event_attr;
use pmu_common::maps::{MAX_SAMPLERS, SampleFlags};
use pmu_common::memory::MemFilter;

use super::options::Sampling;
use super::request::{Counter, counters, plan};
use super::sampler::{Path, Sampler};
use super::thread_reads;
use crate::capture::bpf::Unavailable;
use crate::capture::open::{Failure, Scope, counting_attr, open};
use crate::capture::target::Watch;
use crate::error::{Refusal, Result};
use crate::event::{Catalog, Event};
use crate::machine::{Machine, PmuKind};
use crate::plan::PlannedGroup;
use crate::record::{EventIndex, Tid};

/// Where a group's events are opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// Once for each thread, which covers CPUs that arrive later too.
    Threads,
    /// For each thread on each CPU, as the kernel's ring demands.
    ThreadsByCpu,
    /// On each CPU, for the target's cgroup if it has one.
    Cpus,
    /// On each CPU for everyone, because the PMU cannot follow the target. BPF filters instead.
    CpusFiltered,
}

/// One event of a kernel group.
#[derive(Clone)]
pub struct Member {
    pub event: Event,
    pub attr: perf_event_attr,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Sampler(EventIndex),
    /// Carries the records of processes and mappings.
    SideBand,
    /// Samples each context switch, so that the kernel's ring tells who used the counters.
    Switches,
    /// Only counts.
    Counter,
}

/// Events that are opened together. The first is the leader.
#[derive(Clone)]
pub struct SamplerGroup {
    pub members: Vec<Member>,
    pub spread: Spread,
    /// Why the plan expects it to miss some of the time.
    pub shortfall: Option<String>,
}

/// Everything that is decided before an event is opened.
pub struct Setup {
    /// By [`EventIndex`].
    pub samplers: Vec<Sampler>,
    pub groups: Vec<SamplerGroup>,
    pub counters: Vec<Counter>,
    pub uncore: Vec<Counter>,
    pub filter: MemFilter,
}

impl Setup {
    pub fn new(
        machine: &Machine,
        options: &Sampling,
        watch: Watch<'_>,
        bpf: Result<(), &Unavailable>,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let catalog = Catalog::new(machine, options.events_dir.as_deref());
        let plan = plan(machine, &catalog, options, notices)?;
        let (counters, uncore) = counters(plan.reads)?;
        let filter = MemFilter::new(options.memory_ops, options.min_latency);
        let mut setup = Self {
            samplers: Vec::new(),
            groups: Vec::new(),
            counters,
            uncore,
            filter,
        };
        for group in plan.groups {
            setup.add(machine, options, group, watch, bpf.is_ok(), notices)?;
        }
        if setup.samplers.is_empty() {
            let fix = "add one, such as cpu-clock";
            return Err(Refusal::new("-e", "it names no event", fix).into());
        }
        if setup.reads_through_bpf() {
            setup
                .counters
                .iter_mut()
                .flatten()
                .for_each(leave_out_guests);
        }
        setup.check_filter(bpf)?;
        if !setup.reads_through_bpf() && setup.counters.len() + setup.uncore.len() > 0 {
            thread_reads::join_group(&mut setup, &catalog, watch, bpf, notices)?;
        }
        let side_band = side_band(&catalog, &setup.samplers, watch)?;
        setup.groups.insert(0, side_band);
        Ok(setup)
    }

    /// Whether BPF reads the counters. Otherwise they are members of the sampler's group.
    pub fn reads_through_bpf(&self) -> bool {
        self.samplers
            .iter()
            .all(|sampler| sampler.path != Path::KernelRing)
    }

    /// Each BPF program's flags, in the order of the programs.
    pub fn flags(&self) -> impl Iterator<Item = SampleFlags> {
        self.samplers
            .iter()
            .filter_map(|sampler| match sampler.path {
                Path::Bpf { flags, .. } => Some(flags),
                Path::KernelRing => None,
            })
    }

    fn add(
        &mut self,
        machine: &Machine,
        options: &Sampling,
        group: PlannedGroup,
        watch: Watch<'_>,
        has_bpf: bool,
        notices: &mut Vec<String>,
    ) -> Result<()> {
        // A tracepoint's program would fire machine-wide, before target and period apply. And only
        // the kernel knows where a guest was interrupted.
        let suits_bpf =
            |event: &Event| event.pmu.kind != PmuKind::Tracepoint && !event.modifiers.exclude_host;
        let through_bpf = has_bpf
            && group.events.iter().all(suits_bpf)
            && self.flags().count() + group.events.len() <= MAX_SAMPLERS;
        let (spread, filter) = match watch {
            Watch::Cpus { cgroup: None } => (Spread::Cpus, SampleFlags::empty()),
            _ if through_bpf && group.events.iter().any(cannot_follow) => match watch {
                Watch::Threads { .. } => (Spread::CpusFiltered, SampleFlags::DROP_UNWATCHED),
                Watch::Cpus { .. } => (Spread::CpusFiltered, SampleFlags::DROP_OTHER_CGROUPS),
            },
            Watch::Cpus { .. } => (Spread::Cpus, SampleFlags::empty()),
            _ if through_bpf && options.target.cpus.is_none() => {
                (Spread::Threads, SampleFlags::empty())
            }
            Watch::Threads { .. } => (Spread::ThreadsByCpu, SampleFlags::empty()),
        };
        let mut members = Vec::new();
        for mut event in group.events {
            if through_bpf {
                leave_out_guests(&mut event);
            }
            let program = through_bpf.then(|| (self.flags().count(), filter));
            let (attr, role) = match Sampler::new(machine, options, &event, program, notices)? {
                Some(sampler) => {
                    let member = (sampler.attr, Role::Sampler(EventIndex(self.samplers.len())));
                    self.samplers.push(sampler);
                    member
                }
                None => {
                    // x86 refuses a group's `p` on a member that only counts.
                    let mut attr = counting_attr(&event);
                    attr.set_precise_ip(0);
                    (attr, Role::Counter)
                }
            };
            members.push(Member { event, attr, role });
        }
        if members.iter().all(|member| member.role == Role::Counter) {
            let rule = "it takes no samples, and neither does any event of its group";
            let fix = "put it in braces with one that does, or give it to --read";
            return Err(Refusal::new(&members[0].event.name, rule, fix).into());
        }
        self.groups.push(SamplerGroup {
            members,
            spread,
            shortfall: group.shortfall.as_ref().map(ToString::to_string),
        });
        Ok(())
    }

    fn check_filter(&self, bpf: Result<(), &Unavailable>) -> Result<(), Refusal> {
        let filters = |flags: SampleFlags| {
            flags.intersects(SampleFlags::FILTER_ACCESS | SampleFlags::FILTER_IBS_OP)
        };
        if self.filter == MemFilter::ALL || self.flags().any(filters) {
            return Ok(());
        }
        let subject = "--mem-op and --min-latency";
        Err(match bpf {
            Ok(()) => Refusal::new(
                subject,
                "no event here samples loads or stores",
                "add --mem",
            ),
            Err(missing) => Refusal::new(
                subject,
                format!("they run in BPF, and {}", missing.cause),
                &missing.fix,
            ),
        })
    }
}

/// A program sees the host's registers, and would charge a guest's time to the hypervisor.
/// PEBS stops in a guest anyway, and IBS, which serves AMD's precise events, refuses the bit.
fn leave_out_guests(event: &mut Event) {
    let asked = &mut event.modifiers;
    if event.pmu.kind == PmuKind::Core && !asked.is_precise() && !asked.exclude_host {
        asked.exclude_guest = true;
    }
}

/// Whether this is IBS on a kernel that keeps it to whole CPUs.
fn cannot_follow(event: &Event) -> bool {
    let mut plain = event.clone();
    plain.modifiers = Default::default();
    let mut attr = counting_attr(&plain);
    attr.sample_period = 1 << 16;
    attr.set_disabled(1);
    event.pmu.kind.is_ibs()
        && open(&plain, &attr, Scope::Thread(Tid(0), None), None)
            .is_err_and(|error| error.failure == Failure::Invalid)
}

/// A counting `cpu-clock`, which unlike `dummy` can be opened while a CPU is held.
fn side_band(catalog: &Catalog, samplers: &[Sampler], watch: Watch<'_>) -> Result<SamplerGroup> {
    let event = software_event(catalog, "cpu-clock:u", "the event that follows processes")?;
    let mut attr = super::sampler::ring_attr(&event);
    attr.set_comm(1);
    attr.set_comm_exec(1);
    attr.set_task(1);
    attr.set_mmap(1);
    attr.set_mmap2(1);
    attr.set_build_id(1);
    attr.set_mmap_data(
        samplers
            .iter()
            .any(|sampler| sampler.info.fields.addr)
            .into(),
    );
    let spread = match watch {
        Watch::Threads { .. } => Spread::ThreadsByCpu,
        Watch::Cpus { .. } => Spread::Cpus,
    };
    Ok(SamplerGroup {
        members: vec![Member {
            event,
            attr,
            role: Role::SideBand,
        }],
        spread,
        shortfall: None,
    })
}

/// An event that the tool opens for its own ends, under a name that says so.
pub fn software_event(catalog: &Catalog, text: &str, purpose: &str) -> Result<Event> {
    let mut events = catalog
        .parse(&[text])?
        .into_iter()
        .flat_map(|group| group.events);
    let event = events
        .next()
        .ok_or_else(|| Refusal::new(text, "this kernel lacks it", "use Linux 6.1 or later"))?;
    Ok(Event {
        name: purpose.into(),
        ..event
    })
}
