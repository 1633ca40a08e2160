//! A group of samplers, open for one thread or on one CPU.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};

use pmu_common::accounting::Reading;

use super::sampler::{Path, Sampler, frequency_limit};
use super::setup::{Member, Role, SamplerGroup};
use crate::capture::open::{Failure, OpenError, Scope, open};
use crate::error::Refusal;
use crate::machine::Cpu;
use crate::record::wire::ReadFormat;
use crate::sys::PerfEvent;

/// Where events send what they have to say.
pub struct Outlets {
    pub samplers: Vec<Sampler>,
    /// By the number in [`Path::Bpf`].
    pub programs: Vec<OwnedFd>,
    pub ring_owners: BTreeMap<Cpu, PerfEvent>,
}

/// How the events of a group begin.
#[derive(Clone, Copy, Debug, Default)]
pub struct Birth {
    pub inherit: bool,
    pub on_exec: bool,
}

/// What an event has counted, and how many of its records the kernel's ring had no room for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub reading: Reading,
    pub lost: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.reading = self.reading + other.reading;
        self.lost += other.lost;
    }
}

pub struct Opened {
    /// A position in the setup's groups.
    pub group: usize,
    /// One for each member.
    events: Vec<PerfEvent>,
    /// The ids that its members' records carry in the kernel's ring.
    pub ids: Vec<(u64, Role)>,
}

impl Opened {
    /// Opens the group with its leader disabled: enabling that starts them all at once.
    pub fn new(
        index: usize,
        group: &SamplerGroup,
        scope: Scope<'_>,
        birth: Birth,
        outlets: &Outlets,
    ) -> Result<Self, OpenError> {
        let mut opened = Self {
            group: index,
            events: Vec::new(),
            ids: Vec::new(),
        };
        for member in &group.members {
            let mut attr = member.attr;
            attr.set_disabled(1);
            attr.set_inherit(birth.inherit.into());
            attr.set_enable_on_exec(birth.on_exec.into());
            if attr.freq() != 0 {
                attr.sample_freq = attr.sample_freq.min(frequency_limit());
            }
            let event = open(&member.event, &attr, scope, opened.events.first())?;
            opened
                .connect(member, &event, scope, outlets)
                .map_err(|error| OpenError {
                    failure: Failure::Denied,
                    refusal: Refusal::new(
                        &member.event.name,
                        format!("it cannot be connected to its ring: {error}"),
                        "try --no-bpf, and see `pmu doctor`",
                    ),
                })?;
            opened.events.push(event);
        }
        Ok(opened)
    }

    fn connect(
        &mut self,
        member: &Member,
        event: &PerfEvent,
        scope: Scope<'_>,
        outlets: &Outlets,
    ) -> std::io::Result<()> {
        match member.role {
            Role::Counter => return Ok(()),
            Role::Sampler(index) => {
                if let Path::Bpf { program, .. } = outlets.samplers[index.0].path {
                    return event.attach(outlets.programs[program].as_fd());
                }
            }
            Role::SideBand | Role::Switches => {}
        }
        let (Scope::Cpu(cpu, _) | Scope::Thread(_, Some(cpu))) = scope else {
            return Err(std::io::Error::other("the kernel's rings belong to CPUs"));
        };
        let owner = outlets.ring_owners.get(&cpu);
        event.redirect(owner.ok_or_else(|| {
            std::io::Error::other(format!("CPU {cpu} was not plugged in at the start"))
        })?)?;
        self.ids.push((event.id()?, member.role));
        Ok(())
    }

    /// Starts or stops the group. That cannot fail for an event of our own, even a dead one.
    pub fn switch(&self, on: bool) {
        if let Some(leader) = self.events.first() {
            let _ = if on {
                leader.enable()
            } else {
                leader.disable()
            };
        }
    }

    /// Adds each member's tally to its place in `totals`.
    pub fn add_to(&self, group: &SamplerGroup, totals: &mut [Tally]) {
        let mut words = vec![0; 3 + 3 * group.members.len()];
        for ((member, event), total) in group.members.iter().zip(&self.events).zip(totals) {
            let grouped =
                ReadFormat::from_bits_retain(member.attr.read_format).contains(ReadFormat::GROUP);
            match (member.role, grouped, event.read_words(&mut words)) {
                (Role::Sampler(_), true, Ok(&[_, enabled, running, value, _, lost, ..]))
                | (
                    Role::Sampler(_) | Role::SideBand,
                    false,
                    Ok(&[value, enabled, running, lost]),
                ) => {
                    *total += Tally {
                        reading: Reading {
                            value,
                            enabled,
                            running,
                        },
                        lost,
                    };
                }
                // A pinned event that got no counter reads as nothing, and so as never running.
                (Role::Sampler(_), _, Ok([])) => total.reading.enabled += 1,
                _ => {}
            }
        }
    }
}
