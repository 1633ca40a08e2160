//! One run of counting on a target.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::bank::{Bank, Reach};
use super::on_thread::OnThread;
use super::{Group, Snapshot};
use crate::capture::hotplug::{Watcher, hold_tracepoints};
use crate::capture::open_group::Start;
use crate::capture::target::{Attached, Subject, Watch};
use crate::error::{During, Result};
use crate::machine::Machine;
use crate::record::Tid;
use crate::sys::PerfEvent;

/// Which threads get events of their own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Threading {
    /// Even the threads of a cgroup or of the whole machine.
    pub per_thread: bool,
    /// Their new threads and children get no copies.
    pub no_inherit: bool,
}

enum Keeper {
    /// Events on threads survive hotplug, so they need no watcher and no BPF.
    Alone(Box<Mutex<Bank>>),
    Watched(Box<Watcher<Bank>>),
}

/// Open events, and the span of time in which they count.
pub struct Counters {
    keeper: Keeper,
    _warm: Vec<PerfEvent>,
    by_exec: bool,
    /// The command is known to lose its events.
    is_setuid: bool,
    /// When counting began, and what had been counted before.
    began: Option<(Instant, Snapshot)>,
}

impl Counters {
    /// Opens `groups` on the target. They count from [`begin`](Self::begin) on.
    pub fn open(
        machine: &Machine,
        groups: &[Group],
        attached: &Attached,
        threading: Threading,
    ) -> Result<Self> {
        let (uncore, groups): (Vec<_>, Vec<_>) = groups.iter().cloned().partition(Group::is_uncore);
        let (by_exec, target) = (attached.starts_on_exec(), &attached.target);
        let (mut notices, mut warm) = (Vec::new(), Vec::new());
        let reach = match attached.watch() {
            Watch::Cpus { cgroup } if !threading.per_thread => {
                warm = hold_tracepoints(groups.iter().flat_map(|group| &group.events));
                let cgroup = cgroup.map(|folder| folder.try_clone_to_owned()).transpose();
                Reach::Cpus {
                    cgroup: cgroup.during("keep the cgroup open")?,
                }
            }
            watch => {
                let inherit =
                    !threading.no_inherit && !matches!(watch, Watch::Threads { inherit: false });
                let start = if by_exec {
                    Start::OnExec
                } else {
                    Start::OnEnable
                };
                let open = |tids: &[Tid]| OnThread::open_all(&groups, tids, inherit, start);
                Reach::Threads(attached.on_threads(&mut notices, open)?)
            }
        };
        let cgroup = match &target.subject {
            Subject::Cgroup(name) => Some(name.to_string_lossy().into()),
            _ => None,
        };
        let mut bank =
            Bank::new(machine, groups, uncore, reach)?.within(target.cpus.clone(), cgroup);
        bank.notices = notices;
        let keeper = Keeper::new(machine, target.hold, bank)?;
        Ok(Self {
            keeper,
            _warm: warm,
            by_exec,
            is_setuid: attached.is_setuid(),
            began: None,
        })
    }

    /// Opens `groups` on the calling thread alone.
    pub(super) fn on_this_thread(machine: &Machine, groups: Vec<Group>) -> Result<Self> {
        let (uncore, groups): (Vec<_>, Vec<_>) = groups.into_iter().partition(Group::is_uncore);
        let reach = Reach::Threads(OnThread::open_all(
            &groups,
            &[Tid(0)],
            false,
            Start::OnEnable,
        )?);
        let bank = Bank::new(machine, groups, uncore, reach)?;
        let keeper = Keeper::new(machine, Duration::ZERO, bank)?;
        Ok(Self {
            keeper,
            _warm: Vec::new(),
            by_exec: false,
            is_setuid: false,
            began: None,
        })
    }

    /// Counts from zero.
    pub fn begin(&mut self) -> Result<()> {
        if self.began.is_some() {
            self.keeper.lock().read()?;
        }
        let before = self.keeper.lock().begin(self.by_exec)?;
        self.began = Some((Instant::now(), before));
        Ok(())
    }

    /// What has been counted since [`begin`](Self::begin): before that, nothing.
    pub fn read(&self) -> Result<Snapshot> {
        let elapsed = self.began.as_ref().map(|(time, _)| time.elapsed());
        let mut now = self.keeper.lock().read()?;
        now.elapsed = elapsed.unwrap_or_default();
        if self.is_setuid {
            now.mark_setuid();
        }
        let mut counted = now.since(self.began.as_ref().map_or(&now, |(_, before)| before));
        counted.put_timings(None);
        Ok(counted)
    }

    /// Stops the events and reads them, so that the members of a group cover the same time.
    pub fn pause(&self) -> Result<Snapshot> {
        self.keeper.lock().end()?;
        self.read()
    }

    /// The same for good, with the gaps that were still open.
    pub fn finish(&mut self) -> Result<Snapshot> {
        if let Keeper::Watched(watcher) = &mut self.keeper {
            watcher.stop();
        }
        self.pause()
    }

    /// What the user should be told since the last call.
    pub fn take_notices(&mut self) -> Vec<String> {
        let mut notices = std::mem::take(&mut self.keeper.lock().notices);
        if let Keeper::Watched(watcher) = &mut self.keeper {
            notices.extend(watcher.diagnostics());
        }
        notices
    }
}

impl Keeper {
    fn new(machine: &Machine, hold: Duration, bank: Bank) -> Result<Self> {
        Ok(match bank.needs_watching() {
            true => Self::Watched(Box::new(Watcher::start(machine, hold, bank)?)),
            false => Self::Alone(Box::new(Mutex::new(bank))),
        })
    }

    fn lock(&self) -> MutexGuard<'_, Bank> {
        match self {
            Self::Alone(bank) => bank.lock().unwrap_or_else(PoisonError::into_inner),
            Self::Watched(watcher) => watcher.lock(),
        }
    }
}
