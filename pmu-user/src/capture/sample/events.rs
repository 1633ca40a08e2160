//! All the open events of a capture, kept open across hotplug.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::Sender;

use super::opened::{Birth, Opened, Outlets, Tally};
use super::setup::{Role, SamplerGroup, Spread};
use super::slots::{Slots, serves};
use super::stations::Stations;
use crate::capture::hotplug::{HotplugHandler, Stage};
use crate::capture::open::{Failure, OpenError, Scope};
use crate::capture::target::Target;
use crate::error::{Refusal, Result};
use crate::machine::procfs;
use crate::machine::{Cpu, CpuSet, Machine};
use crate::record::{CpuChange, Gap, Record, Tid};
use crate::sys::PerfEvent;

/// What the hotplug thread tells the draining one.
pub enum News {
    Record(Record),
    Notice(String),
    /// Records with this id will come from an event in this role.
    Id(u64, Role),
}

pub struct Events {
    pub groups: Vec<SamplerGroup>,
    outlets: Outlets,
    target: Target,
    cgroup: Option<OwnedFd>,
    pub slots: Option<Slots>,
    pub stations: Option<Stations>,
    /// The CPUs that the events on threads cover, if they had to be opened CPU by CPU.
    threads_cover: Option<CpuSet>,
    on_threads: Vec<Opened>,
    on_cpus: BTreeMap<Cpu, Vec<Opened>>,
    /// The tallies of events that have been closed, by group and member.
    retired: Vec<Vec<Tally>>,
    /// Closing an event can take the hotplug lock, so it waits until no CPU is held.
    to_close: (Vec<Opened>, Vec<PerfEvent>),
    sampling: bool,
    news: Sender<News>,
}

impl Events {
    pub fn new(
        groups: Vec<SamplerGroup>,
        outlets: Outlets,
        target: Target,
        cgroup: Option<OwnedFd>,
        news: Sender<News>,
    ) -> Self {
        Self {
            retired: groups
                .iter()
                .map(|group| vec![Tally::default(); group.members.len()])
                .collect(),
            groups,
            outlets,
            target,
            cgroup,
            slots: None,
            stations: None,
            threads_cover: None,
            on_threads: Vec::new(),
            on_cpus: BTreeMap::new(),
            to_close: Default::default(),
            sampling: false,
            news,
        }
    }

    /// Opens the groups that follow threads. `on_exec` is for the samplers: the side band of a
    /// held command always starts with it.
    pub fn open_on_threads(
        &self,
        machine: &Machine,
        threads: &[Tid],
        birth: Birth,
    ) -> Result<Vec<Opened>> {
        let mut all = Vec::new();
        for (index, group) in self.groups.iter().enumerate() {
            let cpus: Vec<Option<Cpu>> = match group.spread {
                Spread::Threads => vec![None],
                Spread::ThreadsByCpu => machine
                    .topology
                    .present
                    .iter()
                    .filter(|&cpu| self.belongs(group, cpu) && fits(group, cpu))
                    .map(Some)
                    .collect(),
                Spread::Cpus | Spread::CpusFiltered => continue,
            };
            let siblings = (is_side_band(group) && !birth.inherit)
                .then(|| self.siblings(threads, cpus.len()))
                .flatten();
            let inherit = birth.inherit || siblings.is_some();
            let birth = Birth { inherit, ..birth };
            let threads = siblings.as_deref().unwrap_or(threads);
            for (&tid, &cpu) in threads
                .iter()
                .flat_map(|tid| cpus.iter().map(move |cpu| (tid, cpu)))
            {
                match Opened::new(index, group, Scope::Thread(tid, cpu), birth, &self.outlets) {
                    Err(error) if error.failure == Failure::Exited => {}
                    opened => all.push(opened?),
                }
            }
        }
        Ok(all)
    }

    /// Every thread of the processes of `threads`, unless that is too many for events on `cpus`.
    /// Any of them may change the mappings, and only its own events hear of that.
    fn siblings(&self, threads: &[Tid], cpus: usize) -> Option<Vec<Tid>> {
        const MOST_EVENTS: usize = 16_384;
        let processes = procfs::processes_of(threads.iter().copied());
        let all: Vec<_> = processes.into_iter().flat_map(procfs::threads).collect();
        if all.len().saturating_sub(threads.len()) * cpus <= MOST_EVENTS {
            return Some(all);
        }
        self.tell(News::Notice(format!(
            "code that the other {} threads load from now on will lack its names; -p follows them all",
            all.len() - threads.len()
        )));
        None
    }

    /// Takes what [`Self::open_on_threads`] gave, and starts its side band unless `exec` will.
    pub fn keep_on_threads(&mut self, machine: &Machine, opened: Vec<Opened>, on_exec: bool) {
        let by_cpu = || {
            self.groups
                .iter()
                .filter(|group| group.spread == Spread::ThreadsByCpu)
        };
        let is_known = |cpu: &Cpu| {
            by_cpu().all(|group| fits(group, *cpu)) || machine.topology.online.contains(*cpu)
        };
        self.threads_cover = by_cpu()
            .next()
            .map(|_| machine.topology.present.iter().filter(is_known).collect());
        for opened in &opened {
            self.announce(opened);
            if !on_exec && is_side_band(&self.groups[opened.group]) {
                opened.switch(true);
            }
        }
        self.on_threads = opened;
    }

    /// Starts the samplers, but leaves those on threads to `exec` if `on_exec`.
    pub fn start(&mut self, on_exec: bool) {
        self.sampling = true;
        let on_threads = self.on_threads.iter().filter(|_| !on_exec);
        on_threads
            .chain(self.on_cpus.values().flatten())
            .for_each(|opened| opened.switch(true));
        // This takes effect at once but returns only after a grace period, so it comes last.
        if let Some(Err(error)) = self.slots.as_mut().map(Slots::begin) {
            self.notice(format!(
                "samples lack their counters, which BPF could not be given: {error}"
            ));
        }
    }

    pub fn stop(&mut self) {
        self.sampling = false;
        // The side band goes last, so that no sample lacks its names.
        let (side_band, samplers): (Vec<_>, Vec<_>) = self
            .opened()
            .partition(|opened| is_side_band(&self.groups[opened.group]));
        samplers
            .into_iter()
            .chain(side_band)
            .for_each(|opened| opened.switch(false));
    }

    /// Every event's tally so far, by group and member.
    pub fn tallies(&self) -> Vec<Vec<Tally>> {
        let mut totals = self.retired.clone();
        for opened in self.opened() {
            opened.add_to(&self.groups[opened.group], &mut totals[opened.group]);
        }
        totals
    }

    fn opened(&self) -> impl Iterator<Item = &Opened> {
        self.on_threads
            .iter()
            .chain(self.on_cpus.values().flatten())
    }

    /// A process may map a file on a CPU that is not sampled, so the side band is on all.
    fn belongs(&self, group: &SamplerGroup, cpu: Cpu) -> bool {
        is_side_band(group) || self.target.covers(cpu)
    }

    fn cpu_groups(&self, cpu: Cpu, stage: Stage) -> impl Iterator<Item = (usize, &SamplerGroup)> {
        self.groups.iter().enumerate().filter(move |(_, group)| {
            matches!(group.spread, Spread::Cpus | Spread::CpusFiltered)
                && self.belongs(group, cpu)
                && Stage::of(group.members.iter().map(|member| &member.event)) == stage
        })
    }

    fn threads_miss(&self, cpu: Cpu) -> bool {
        self.threads_cover
            .as_ref()
            .is_some_and(|cpus| !cpus.contains(cpu))
    }

    fn announce(&self, opened: &Opened) {
        opened
            .ids
            .iter()
            .for_each(|&(id, role)| self.tell(News::Id(id, role)));
    }

    fn tell(&self, news: News) {
        // Only a capture that is being dropped has stopped listening.
        let _ = self.news.send(news);
    }
}

fn is_side_band(group: &SamplerGroup) -> bool {
    group
        .members
        .iter()
        .any(|member| member.role == Role::SideBand)
}

fn fits(group: &SamplerGroup, cpu: Cpu) -> bool {
    group
        .members
        .iter()
        .all(|member| serves(&member.event.pmu, cpu))
}

impl HotplugHandler for Events {
    fn wants(&self, cpu: Cpu, stage: Stage) -> bool {
        self.cpu_groups(cpu, stage).next().is_some()
            || self.slots.as_ref().is_some_and(|slots| slots.has(stage))
            || self.threads_miss(cpu)
    }

    fn arm(&mut self, cpu: Cpu, stage: Stage) -> Result<(), OpenError> {
        if let Some(slots) = &mut self.slots {
            slots.arm(cpu, stage)?;
        }
        let indexes: Vec<usize> = self
            .cpu_groups(cpu, stage)
            .filter(|(_, group)| fits(group, cpu))
            .map(|(index, _)| index)
            .collect();
        for index in indexes {
            let group = &self.groups[index];
            let cgroup = self
                .cgroup
                .as_ref()
                .filter(|_| group.spread == Spread::Cpus)
                .map(AsFd::as_fd);
            let opened = Opened::new(
                index,
                group,
                Scope::Cpu(cpu, cgroup),
                Birth::default(),
                &self.outlets,
            )?;
            self.announce(&opened);
            if self.sampling || is_side_band(group) {
                opened.switch(true);
            }
            self.on_cpus.entry(cpu).or_default().push(opened);
        }
        if self.threads_miss(cpu) {
            let rule = "what kind of CPU it is was not known at the start, and running threads cannot be given more events";
            return Err(OpenError {
                failure: Failure::Unsupported,
                refusal: Refusal::new(
                    format!("CPU {cpu}"),
                    rule,
                    "bring it online first, or use -a",
                ),
            });
        }
        Ok(())
    }

    fn retire(&mut self, cpu: Cpu) {
        for opened in self.on_cpus.remove(&cpu).into_iter().flatten() {
            opened.switch(false);
            opened.add_to(&self.groups[opened.group], &mut self.retired[opened.group]);
            self.to_close.0.push(opened);
        }
        self.to_close
            .1
            .extend(self.slots.iter_mut().flat_map(|slots| slots.retire(cpu)));
        self.stations
            .iter_mut()
            .for_each(|stations| stations.retire(cpu));
    }

    fn gap(&mut self, gap: Gap) {
        if self.sampling {
            self.tell(News::Record(Record::Gap(gap)));
        }
    }

    fn notice(&mut self, notice: String) {
        self.tell(News::Notice(notice));
    }

    fn changed(&mut self, change: CpuChange) {
        self.tell(News::Record(Record::Cpu(change)));
    }

    fn settle(&mut self) {
        self.to_close = Default::default();
        match self.stations.as_mut().map(Stations::settle) {
            Some(Ok(gaps)) => gaps.into_iter().for_each(|gap| self.gap(gap)),
            Some(Err(error)) => {
                self.stations = None;
                self.notice(format!("uncore counters are no longer read, so samples repeat their last snapshot: {error}"));
            }
            None => {}
        }
    }
}
