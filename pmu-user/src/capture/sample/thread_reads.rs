//! `--read` through the kernel's own ring, where BPF does not write the samples.
//!
//! The counters join the sampler's group, and each sample brings their totals. Another member
//! samples every context switch, so that what a thread used before it left a CPU is charged to it.

use rustc_hash::FxHashMap;

use super::sampler::{TALLY_FORMAT, ring_attr};
use super::setup::{Member, Role, Setup, software_event};
use crate::capture::bpf::Unavailable;
use crate::capture::open::{Failure, Scope, counting_attr, open};
use crate::capture::rights;
use crate::capture::target::Watch;
use crate::error::{Refusal, Result};
use crate::event::Catalog;
use crate::record::wire::{ReadFormat, ReadValue, SampleType};
use crate::record::{Absence, Delta, Tid};

/// Makes the counters members of the one sampler's group, or refuses by name what cannot be.
pub fn join_group(
    setup: &mut Setup,
    catalog: &Catalog,
    watch: Watch<'_>,
    bpf: Result<(), &Unavailable>,
    notices: &mut Vec<String>,
) -> Result<()> {
    let (cause, fix) = match bpf {
        Ok(()) if (setup.samplers.iter()).any(|sampler| sampler.info.modifiers.exclude_host) => {
            ("a guest is sampled without BPF", "leave out :G")
        }
        Ok(()) => (
            "a tracepoint is sampled without BPF",
            "sample another kind of event, and give the tracepoint to --read",
        ),
        Err(missing) => (missing.cause.as_str(), missing.fix.as_str()),
    };
    let refuse = |name: &str, rule: &str| {
        Refusal::new(
            format!("--read {name}"),
            format!("{rule}, and {cause}"),
            fix,
        )
    };
    if let Some(counter) = setup.uncore.first() {
        return Err(refuse(
            &counter[0].name,
            "only BPF can put an uncore counter in a sample",
        )
        .into());
    }
    let name = &setup.counters[0][0].name;
    let one_event = setup
        .samplers
        .iter()
        .all(|sampler| sampler.info.name == setup.samplers[0].info.name);
    if !one_event || setup.groups.iter().any(|group| group.members.len() > 1) {
        return Err(refuse(
            name,
            "only BPF can read counters for more than one sampling event",
        )
        .into());
    }
    let switches = rights::may_watch_kernel().then(|| {
        software_event(
            catalog,
            "context-switches",
            "the event that follows context switches",
        )
    });
    let switches = switches.transpose()?;
    if switches.is_none() {
        notices.push("context switches may not be watched, so what a thread used on a CPU shows only in its next sample on that CPU".into());
    }
    for group in &mut setup.groups {
        let leader = &mut group.members[0];
        leader.attr.sample_type |= SampleType::READ.bits();
        leader.attr.read_format = (TALLY_FORMAT | ReadFormat::GROUP | ReadFormat::ID).bits();
        let leader = leader.clone();
        if matches!(watch, Watch::Threads { inherit: true }) && !can_inherit(&leader) {
            return Err(refuse(
                name,
                "this kernel puts counters in its own samples only for -t, -a, -C and -G",
            )
            .into());
        }
        for counter in &setup.counters {
            let event = match &counter[..] {
                [event] => event,
                several => several
                    .iter()
                    .find(|event| event.pmu.name == leader.event.pmu.name)
                    .ok_or_else(|| {
                        refuse(
                            &counter[0].name,
                            "a group cannot hold the events of two kinds of core",
                        )
                    })?,
            };
            group.members.push(Member {
                event: event.clone(),
                attr: counting_attr(event),
                role: Role::Counter,
            });
        }
        if let Some(event) = &switches {
            let mut attr = ring_attr(event);
            attr.sample_period = 1;
            attr.sample_type |= SampleType::READ.bits();
            attr.read_format = leader.attr.read_format;
            group.members.push(Member {
                event: event.clone(),
                attr,
                role: Role::Switches,
            });
        }
        if let Role::Sampler(index) = leader.role {
            setup.samplers[index.0].attr = leader.attr;
        }
    }
    Ok(())
}

fn can_inherit(leader: &Member) -> bool {
    let mut attr = leader.attr;
    attr.set_disabled(1);
    attr.set_inherit(1);
    !open(&leader.event, &attr, Scope::Thread(Tid(0), None), None)
        .is_err_and(|error| error.failure == Failure::Invalid)
}

/// Turns a group's totals into what each thread used since its previous sample.
#[derive(Default)]
pub struct ThreadReads {
    counters: usize,
    /// Whether threads share the events, so that a total holds others' use too.
    shared: bool,
    /// The last totals of each CPU's group, by its leader's id. `None` after a loss.
    by_cpu: FxHashMap<u64, Option<Vec<u64>>>,
    threads: FxHashMap<Tid, Thread>,
}

#[derive(Default)]
struct Thread {
    /// The last totals of its own copy of each group.
    own: FxHashMap<u64, Option<Vec<u64>>>,
    used: Vec<u64>,
    incomplete: bool,
}

impl ThreadReads {
    pub fn new(counters: usize, shared: bool) -> Self {
        Self {
            counters,
            shared,
            ..Self::default()
        }
    }

    /// Charges what the group gained to `tid`. `values` starts with the leader's.
    pub fn charge(&mut self, tid: Tid, values: &[ReadValue]) {
        let [leader, totals @ ..] = values else {
            return;
        };
        let thread = self.threads.entry(tid).or_default();
        thread.used.resize(self.counters, 0);
        let groups = if self.shared {
            &mut self.by_cpu
        } else {
            &mut thread.own
        };
        let last = groups
            .entry(leader.id)
            .or_insert_with(|| Some(vec![0; self.counters]));
        thread.incomplete |= last.is_none() || totals.len() < self.counters;
        let last = last.get_or_insert_with(|| vec![0; self.counters]);
        for ((used, last), total) in thread.used.iter_mut().zip(last).zip(totals) {
            thread.incomplete |= total.value < *last;
            *used += total
                .value
                .saturating_sub(std::mem::replace(last, total.value));
        }
    }

    /// Moves what `tid` has been charged into a sample.
    pub fn take(&mut self, tid: Tid, deltas: &mut Vec<Delta>) {
        let Some(thread) = self.threads.get_mut(&tid) else {
            return;
        };
        let known = !std::mem::take(&mut thread.incomplete);
        deltas.extend(
            thread
                .used
                .iter_mut()
                .map(std::mem::take)
                .map(|used| known.then_some(used).ok_or(Absence::Unwatched)),
        );
    }

    /// Records were lost, and with them perhaps a switch: who used the shared counters is unknown.
    pub fn lose_track(&mut self) {
        if self.shared {
            self.by_cpu.values_mut().for_each(|last| *last = None);
            self.threads
                .values_mut()
                .for_each(|thread| thread.incomplete = true);
        }
    }

    /// A thread has ended, or its id has been given to a new one.
    pub fn forget(&mut self, tid: Tid) {
        self.threads.remove(&tid);
    }
}
