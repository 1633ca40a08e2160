//! The two ways of learning that a CPU's events have died or can be opened again.

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use perf_event_open_sys::bindings::{PERF_TYPE_SOFTWARE, perf_event_attr};
use pmu_common::accounting::Generation;
use pmu_common::maps::CpuSlot;
use pmu_common::ring::HotplugMessage;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink};
use zerocopy::FromBytes;

use super::hold::HoldOwner;
use crate::capture::bpf::{HOTPLUG_RING_BYTES, HOTPLUG_TRACEPOINTS, Programs};
use crate::error::{During, Result};
use crate::machine::{Cpu, CpuSet, Machine, Topology};
use crate::record::{CpuChange, CpuState, Time};
use crate::sys::{BpfRing, PerfEvent, PidArg, Ring, SharedArray};

const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 100_000_000,
};

/// A departure or an arrival.
#[derive(Clone, Copy, Debug)]
pub struct Transition {
    /// With the earliest time at which it can have happened.
    pub change: CpuChange,
    /// And the latest.
    pub latest: Time,
    pub generation: Generation,
    /// Unless it is released, an arriving CPU runs no task before this time.
    pub held_until: Time,
}

pub struct Transitions {
    sysfs: PathBuf,
    /// Only wakes the thread: suspend and a rolled-back offline send no uevent.
    uevents: Option<OwnedFd>,
    method: Method,
    /// BPF reads only armed counters, even on a kernel that has no hotplug steps to follow.
    cpus: Option<Arc<SharedArray<CpuSlot>>>,
}

enum Method {
    Tracepoints {
        ring: BpfRing,
        /// Only with a hold.
        hold_owner: Option<HoldOwner>,
    },
    Liveness(Liveness),
}

impl Transitions {
    pub fn open(machine: &Machine, programs: Option<&mut Programs>) -> Result<Self> {
        let cpus = programs.as_ref().map(|programs| Arc::clone(&programs.cpus));
        let method = match programs.filter(|programs| programs.follows_hotplug) {
            Some(programs) => {
                for tracepoint in HOTPLUG_TRACEPOINTS {
                    programs.hook(tracepoint)?;
                }
                let ring = BpfRing::map(programs.map("HOTPLUG")?, HOTPLUG_RING_BYTES as usize);
                Method::Tracepoints {
                    ring: ring.during("map the hotplug ring")?,
                    hold_owner: programs
                        .holds
                        .then(|| HoldOwner::new(programs))
                        .transpose()?,
                }
            }
            None => Method::Liveness(Liveness::new(
                &machine.topology.possible,
                &Topology::online_now(&machine.sysfs)?,
            )),
        };
        Ok(Self {
            sysfs: machine.sysfs.clone(),
            uevents: listen_to_uevents().ok(),
            method,
            cpus,
        })
    }

    pub fn cpus(&self) -> Option<Arc<SharedArray<CpuSlot>>> {
        self.cpus.clone()
    }

    /// The calling thread is the one that will end holds.
    pub fn allow_holds(&self) {
        if let Method::Tracepoints {
            hold_owner: Some(hold_owner),
            ..
        } = &self.method
        {
            hold_owner.claim();
        }
    }

    /// The CPUs whose next transition will be a departure.
    pub fn online(&self) -> Result<CpuSet> {
        match &self.method {
            Method::Tracepoints { .. } => Topology::online_now(&self.sysfs),
            Method::Liveness(liveness) => Ok(liveness.online()),
        }
    }

    /// Sleeps until something may have happened, and says whether `stop` has been closed.
    pub fn wait(&mut self, stop: &impl AsFd) -> bool {
        let mut waits = vec![PollFd::new(stop, PollFlags::IN)];
        waits.extend(
            self.uevents
                .iter()
                .map(|socket| PollFd::new(socket, PollFlags::IN)),
        );
        if let Method::Tracepoints { ring, .. } = &self.method {
            waits.push(PollFd::new(ring, PollFlags::IN));
        }
        // A signal only makes the tick come early.
        let _ = poll(&mut waits, Some(&TICK));
        let stopping = !waits[0].revents().is_empty();
        while self
            .uevents
            .as_ref()
            .is_some_and(|socket| rustix::io::read(socket, &mut [0; 1]).is_ok())
        {}
        if let Method::Liveness(liveness) = &mut self.method {
            liveness.check(|| Topology::online_now(&self.sysfs).ok());
        }
        stopping
    }

    pub fn next(&mut self) -> Option<Transition> {
        match &mut self.method {
            Method::Tracepoints { ring, .. } => {
                let message = HotplugMessage::read_from_bytes(ring.peek()?).ok();
                ring.pop();
                ring.release();
                let HotplugMessage {
                    time,
                    generation,
                    held_until,
                    cpu,
                    arrived,
                } = message?;
                let state = if arrived == 0 {
                    CpuState::Offline
                } else {
                    CpuState::Online
                };
                Some(Transition {
                    change: CpuChange {
                        time: Time(time),
                        cpu: Cpu(cpu),
                        state,
                    },
                    latest: Time(time),
                    generation: Generation(generation),
                    held_until: Time(held_until),
                })
            }
            Method::Liveness(liveness) => liveness.found.pop_front(),
        }
    }
}

fn listen_to_uevents() -> rustix::io::Result<OwnedFd> {
    const FROM_KERNEL: u32 = 1;
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        flags,
        Some(netlink::KOBJECT_UEVENT),
    )?;
    rustix::net::bind(&socket, &netlink::SocketAddrNetlink::new(0, FROM_KERNEL))?;
    Ok(socket)
}

/// Finds transitions without BPF. Each CPU has a canary, an event that is opened before the
/// others and dies with them, so that a quick off-and-on is found too.
struct Liveness {
    cpus: BTreeMap<Cpu, Known>,
    found: VecDeque<Transition>,
}

struct Known {
    online: bool,
    /// `None` without the right to watch a CPU, in which case no event can die either.
    canary: Option<PerfEvent>,
    /// When the CPU was last seen offline, or with its canary alive.
    at: Time,
}

impl Liveness {
    fn new(possible: &CpuSet, online: &CpuSet) -> Self {
        let at = Time::now();
        let know = |cpu| {
            let online = online.contains(cpu);
            (
                cpu,
                Known {
                    online,
                    canary: online.then(|| open_canary(cpu).ok()).flatten(),
                    at,
                },
            )
        };
        Self {
            cpus: possible.iter().map(know).collect(),
            found: VecDeque::new(),
        }
    }

    fn online(&self) -> CpuSet {
        self.cpus
            .iter()
            .filter(|(_, known)| known.online)
            .map(|(&cpu, _)| cpu)
            .collect()
    }

    fn check(&mut self, online: impl FnOnce() -> Option<CpuSet>) {
        let now = Time::now();
        let Some(online) = online() else { return };
        for (&cpu, known) in &mut self.cpus {
            // Nothing tells when it happened, so the earliest possible time is given.
            let mut report = |time, state| {
                let change = CpuChange { time, cpu, state };
                self.found.push_back(Transition {
                    change,
                    latest: Time::now(),
                    generation: Generation::default(),
                    held_until: time,
                });
            };
            if known.online && !(online.contains(cpu) && known.canary.as_ref().is_none_or(is_alive))
            {
                (known.online, known.canary) = (false, None);
                report(known.at, CpuState::Offline);
            }
            if known.online || !online.contains(cpu) {
                known.at = now;
                continue;
            }
            // A CPU is listed a little before events can be opened on it.
            let canary = open_canary(cpu);
            if canary
                .as_ref()
                .map_or_else(|error| error.raw_os_error() != Some(libc::ENODEV), is_alive)
            {
                (known.online, known.canary) = (true, canary.ok());
                report(std::mem::replace(&mut known.at, now), CpuState::Online);
            }
        }
    }
}

fn open_canary(cpu: Cpu) -> std::io::Result<PerfEvent> {
    let clock = perf_event_attr {
        type_: PERF_TYPE_SOFTWARE,
        read_format: PerfEvent::TIMES,
        ..perf_event_attr::default()
    };
    PerfEvent::open(&clock, PidArg::Everyone, Some(cpu.0), None)
}

/// A dead event still reads, but its times stand still.
fn is_alive(canary: &PerfEvent) -> bool {
    let running = || canary.read().ok().flatten().map(|reading| reading.running);
    running() < running()
}
