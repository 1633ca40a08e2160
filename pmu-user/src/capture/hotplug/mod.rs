//! Keeps per-CPU events open while CPUs come and go, and accounts for the time in between.
//!
//! An offline kills a CPU's events for good, without any sign on their descriptors. A thread of
//! its own learns of each change from [`transitions`], and has a [`HotplugHandler`] replace the events.

mod hold;
mod rearm;
mod transitions;

use std::io::{self, PipeWriter};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use super::bpf::{self, Programs};
use super::open::{OpenError, Scope, counting_attr, open};
use crate::error::{During, Refusal, Result};
use crate::event::Event;
use crate::machine::{Cpu, Machine, PmuKind};
use crate::record::{CpuChange, Gap, Tid};
use crate::sys::{self, PerfEvent};
use rearm::Rearmer;
use transitions::Transitions;

/// When, in a CPU's arrival, an event can be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// At once, even while the CPU is held.
    Held,
    /// Only after a hold, because opening it takes the kernel's hotplug lock.
    Released,
}

impl Stage {
    /// The stage at which all of a group can be opened.
    pub fn of<'a>(group: impl IntoIterator<Item = &'a Event>) -> Self {
        let takes_lock =
            |event: &Event| event.pmu.kind == PmuKind::Software && !event.encoding.is_clock();
        if group.into_iter().any(takes_lock) {
            Self::Released
        } else {
            Self::Held
        }
    }
}

/// Opens idle twins of the tracepoints among `events`. The first event of a tracepoint and the
/// last take the hotplug lock, so while these live, no other does.
pub fn hold_tracepoints<'a>(events: impl IntoIterator<Item = &'a Event>) -> Vec<PerfEvent> {
    let twin = |event| {
        let mut attr = counting_attr(event);
        attr.set_disabled(1);
        open(event, &attr, Scope::Thread(Tid(0), None), None).ok()
    };
    events
        .into_iter()
        .filter(|event| event.pmu.kind == PmuKind::Tracepoint)
        .filter_map(twin)
        .collect()
}

/// The owner of per-CPU events.
pub trait HotplugHandler: Send + 'static {
    /// Whether it has events of this stage for `cpu`. If so, time without them is a gap.
    fn wants(&self, cpu: Cpu, stage: Stage) -> bool;
    /// Opens them, and enables them if the watch has begun.
    fn arm(&mut self, cpu: Cpu, stage: Stage) -> Result<(), OpenError>;
    /// Stops whatever it has open on `cpu`, dead or not, and keeps the final values.
    fn retire(&mut self, cpu: Cpu);
    /// `SoftwareRearm` concerns only events of [`Stage::Released`]. No two gaps of a CPU overlap.
    fn gap(&mut self, gap: Gap);
    /// Something that the user should be told.
    fn notice(&mut self, notice: String);
    /// A CPU left or arrived, or was offline at the start.
    fn changed(&mut self, _change: CpuChange) {}
    /// Called after each change and ten times a second: uncore PMUs move at steps of their own.
    fn settle(&mut self) {}
}

/// The thread that follows hotplug. Dropping it stops it.
pub struct Watcher<F> {
    handler: Arc<Mutex<F>>,
    /// Closing the pipe tells the thread to finish.
    thread: Option<(PipeWriter, JoinHandle<()>)>,
    /// Programs that were loaded for this watcher alone.
    programs: Option<Programs>,
}

impl<F: HotplugHandler> Watcher<F> {
    /// Arms the online CPUs, and follows hotplug through BPF if it may.
    pub fn start(machine: &Machine, hold: Duration, mut handler: F) -> Result<Self> {
        let through_bpf = || -> Result<_> {
            let mut programs = Programs::for_hotplug(machine, hold)?;
            Ok((Transitions::open(machine, Some(&mut programs))?, programs))
        };
        match bpf::probe().ok().map(|()| through_bpf()) {
            Some(Ok((transitions, programs))) => {
                let mut watcher = Self::follow(machine, transitions, handler)?;
                watcher.programs = Some(programs);
                return Ok(watcher);
            }
            Some(Err(error)) if !hold.is_zero() => return Err(error),
            Some(Err(error)) => handler.notice(format!(
                "hotplug is followed without BPF, which takes longer: {:#}",
                anyhow::Error::from(error)
            )),
            None => {}
        }
        Self::start_with(machine, None, hold, handler)
    }

    /// The same with programs that are already loaded, for this `hold`, or with none.
    pub fn start_with(
        machine: &Machine,
        programs: Option<&mut Programs>,
        hold: Duration,
        handler: F,
    ) -> Result<Self> {
        if programs.is_none() && !hold.is_zero() {
            let rule = "holding a CPU takes a BPF program, which cannot be loaded";
            return Err(Refusal::new("--hotplug-hold", rule, super::rights::grant_bpf()).into());
        }
        Self::follow(machine, Transitions::open(machine, programs)?, handler)
    }

    /// It listens before the CPUs are listed, so that no change falls in between.
    fn follow(machine: &Machine, mut transitions: Transitions, handler: F) -> Result<Self> {
        let handler = Arc::new(Mutex::new(handler));
        let mut rearmer = Rearmer::new(Arc::clone(&handler), transitions.cpus());
        rearmer.arm_all(&machine.topology.present, &transitions.online()?)?;

        let (stop_reader, stop) = io::pipe().during("make a pipe")?;
        let (ready, readiness) = mpsc::channel::<()>();
        let follow = move || {
            // Without the right to run first, rearming only takes longer, and the gaps say so.
            let _ = sys::run_first();
            transitions.allow_holds();
            drop(ready);
            loop {
                let stopping = transitions.wait(&stop_reader);
                while let Some(transition) = transitions.next() {
                    rearmer.apply(transition);
                }
                rearmer.settle();
                if stopping {
                    return rearmer.close_gaps();
                }
            }
        };
        let thread = std::thread::Builder::new()
            .name("pmu-hotplug".into())
            .spawn(follow);
        let thread = Some((stop, thread.during("start the hotplug thread")?));
        // It sends nothing: the channel closes once CPUs are held.
        let _ = readiness.recv();
        Ok(Self {
            handler,
            thread,
            programs: None,
        })
    }
}

impl<F> Watcher<F> {
    /// Keeps the thread out, so hold it briefly.
    pub fn lock(&self) -> MutexGuard<'_, F> {
        lock(&self.handler)
    }

    /// What its own programs have logged since the last call.
    pub fn diagnostics(&mut self) -> impl Iterator<Item = String> {
        self.programs.iter_mut().flat_map(Programs::diagnostics)
    }

    /// Handles what has happened so far, and ends the gaps that are still open.
    pub fn stop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            // A panic there has already been printed.
            let _ = thread.join();
        }
    }
}

impl<F> Drop for Watcher<F> {
    fn drop(&mut self) {
        self.stop();
    }
}

fn lock<F>(handler: &Mutex<F>) -> MutexGuard<'_, F> {
    handler.lock().unwrap_or_else(PoisonError::into_inner)
}
