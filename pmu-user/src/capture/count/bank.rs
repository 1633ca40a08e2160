//! Every open event of a run, and what hotplug does to them.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use super::Group;
use super::on_thread::OnThread;
use super::snapshot::{Site, Snapshot};
use crate::capture::hotplug::{HotplugHandler, Stage};
use crate::capture::open::{OpenError, Scope};
use crate::capture::open_group::{OpenGroup, Start};
use crate::capture::places::Places;
use crate::capture::uncore::Domains;
use crate::error::{Error, Result};
use crate::machine::{Cpu, CpuSet, Machine};
use crate::record::{CpuChange, Gap, GapReason, Time};
use crate::sys::PerfEvent;

/// One group's meters on one CPU.
struct OnCpu {
    meters: OpenGroup,
    gap_ns: u64,
}

/// Where the groups that are not uncore count.
pub enum Reach {
    Threads(Vec<OnThread>),
    Cpus { cgroup: Option<OwnedFd> },
}

pub struct Bank {
    groups: Vec<Group>,
    reach: Reach,
    /// From `-C`.
    chosen: Option<CpuSet>,
    cgroup_name: Option<Arc<str>>,
    /// By CPU and position in `groups`.
    cpus: BTreeMap<(Cpu, usize), OnCpu>,
    uncore: Vec<(Group, Domains)>,
    places: Places,
    /// Since when it has been counting, if it is.
    counting: Option<Time>,
    /// Closing a software event takes the hotplug lock, so it waits until no CPU is held.
    to_close: Vec<PerfEvent>,
    unplaced: bool,
    pub notices: Vec<String>,
}

impl Bank {
    /// Opens the uncore groups. Those on CPUs are opened through [`HotplugHandler::arm`].
    pub fn new(
        machine: &Machine,
        groups: Vec<Group>,
        uncore: Vec<Group>,
        reach: Reach,
    ) -> Result<Self> {
        let open = |group: Group| {
            Domains::open(machine, vec![group.events.clone()]).map(|domains| (group, domains))
        };
        Ok(Self {
            groups,
            reach,
            chosen: None,
            cgroup_name: None,
            cpus: BTreeMap::new(),
            uncore: uncore.into_iter().map(open).collect::<Result<_>>()?,
            places: Places::new(machine),
            counting: None,
            to_close: Vec::new(),
            unplaced: false,
            notices: Vec::new(),
        })
    }

    /// Keeps to these CPUs, and labels the counts of CPUs with this cgroup.
    pub fn within(self, chosen: Option<CpuSet>, cgroup_name: Option<Arc<str>>) -> Self {
        Self {
            chosen,
            cgroup_name,
            ..self
        }
    }

    /// Whether hotplug can harm any of its events.
    pub fn needs_watching(&self) -> bool {
        !self.uncore.is_empty() || matches!(self.reach, Reach::Cpus { .. })
    }

    /// Starts counting, and gives what had been counted before: uncore events never stop.
    /// `by_exec` leaves it to the command's `exec` to start the events on its thread.
    pub fn begin(&mut self, by_exec: bool) -> Result<Snapshot> {
        self.uncore
            .iter_mut()
            .for_each(|(_, domains)| domains.begin());
        let before = self.snapshot();
        self.counting = Some(Time::now());
        if !by_exec {
            self.switch(true)?;
        }
        Ok(before)
    }

    pub fn end(&mut self) -> Result<()> {
        self.counting = None;
        self.switch(false)
    }

    fn switch(&self, on: bool) -> Result<()> {
        if let Reach::Threads(threads) = &self.reach {
            threads.iter().try_for_each(|thread| thread.switch(on))?;
        }
        self.cpus.values().try_for_each(|cpu| cpu.meters.switch(on))
    }

    /// Reads everything.
    pub fn read(&mut self) -> Result<Snapshot> {
        for (_, domains) in &mut self.uncore {
            domains.check()?;
        }
        if let Reach::Threads(threads) = &mut self.reach {
            (threads.iter_mut()).for_each(|thread| thread.read(&self.groups));
        }
        self.cpus.values_mut().for_each(|cpu| cpu.meters.read());
        self.place_new_cpus();
        Ok(self.snapshot())
    }

    fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        if let Reach::Threads(threads) = &self.reach {
            for (number, OnThread { thread, groups, .. }) in threads.iter().enumerate() {
                let site = Site {
                    thread: Some(thread.clone()),
                    ..Site::default()
                };
                for (group, meters) in self.groups.iter().zip(groups) {
                    group.add_to(&mut snapshot, number, &site, meters, 0);
                }
            }
        }
        for (&(cpu, group), OnCpu { meters, gap_ns }) in &self.cpus {
            let site = Site {
                cpu: Some((cpu, self.places.of(cpu).unwrap_or_default())),
                cgroup: self.cgroup_name.clone(),
                thread: None,
            };
            self.groups[group].add_to(&mut snapshot, cpu.index(), &site, meters, *gap_ns);
        }
        for (group, domains) in &self.uncore {
            for (number, domain) in domains.domains().iter().enumerate() {
                let site = Site {
                    cpu: Some(domain.first_owner),
                    ..Site::default()
                };
                let wanted = domain.members.iter().any(|cpu| self.covers(cpu));
                for unit in domain.boxes.iter().flatten().filter(|_| wanted) {
                    group.add_to(&mut snapshot, number, &site, &unit.meters, unit.gap_ns);
                }
            }
        }
        snapshot
    }

    fn covers(&self, cpu: Cpu) -> bool {
        self.chosen.as_ref().is_none_or(|cpus| cpus.contains(cpu))
    }

    /// The positions of the groups that belong on `cpu`, from `stage` on.
    fn groups_on(&self, cpu: Cpu, stages: &[Stage]) -> Vec<usize> {
        let here = matches!(self.reach, Reach::Cpus { .. }) && self.covers(cpu);
        let belongs = |(_, group): &(usize, &Group)| {
            here && stages.contains(&group.stage) && group.serves(cpu)
        };
        self.groups
            .iter()
            .enumerate()
            .filter(belongs)
            .map(|(index, _)| index)
            .collect()
    }

    fn place_new_cpus(&mut self) {
        if self.unplaced
            && let Ok(online) = self.places.refresh()
        {
            self.unplaced = online.iter().any(|cpu| self.places.sure_of(cpu).is_none());
        }
    }
}

fn entry<'b>(
    cpus: &'b mut BTreeMap<(Cpu, usize), OnCpu>,
    cpu: Cpu,
    index: usize,
    group: &Group,
) -> &'b mut OnCpu {
    cpus.entry((cpu, index)).or_insert_with(|| OnCpu {
        meters: OpenGroup::closed(group.events.len()),
        gap_ns: 0,
    })
}

const BOTH: [Stage; 2] = [Stage::Held, Stage::Released];

impl HotplugHandler for Bank {
    fn wants(&self, cpu: Cpu, stage: Stage) -> bool {
        !self.groups_on(cpu, &[stage]).is_empty()
    }

    fn arm(&mut self, cpu: Cpu, stage: Stage) -> Result<(), OpenError> {
        let Reach::Cpus { cgroup } = &self.reach else {
            return Ok(());
        };
        let scope = Scope::Cpu(cpu, cgroup.as_ref().map(AsFd::as_fd));
        let start = self.counting.map_or(Start::OnEnable, |_| Start::AtOnce);
        for index in self.groups_on(cpu, &[stage]) {
            let group = &self.groups[index];
            entry(&mut self.cpus, cpu, index, group).meters.open(
                &group.events,
                scope,
                false,
                start,
            )?;
        }
        if stage == Stage::Released {
            self.to_close.clear();
        }
        Ok(())
    }

    fn retire(&mut self, cpu: Cpu) {
        for (&(_, index), OnCpu { meters, .. }) in self.cpus.range_mut((cpu, 0)..=(cpu, usize::MAX))
        {
            let dead = meters.close();
            if self.groups[index].stage == Stage::Released {
                self.to_close.extend(dead);
            }
        }
    }

    fn gap(&mut self, gap: Gap) {
        let Some(since) = self.counting else { return };
        let nanoseconds = Gap {
            start: gap.start.max(since),
            ..gap
        }
        .nanoseconds();
        let stages = if gap.reason == GapReason::SoftwareRearm {
            &BOTH[1..]
        } else {
            &BOTH
        };
        for index in self.groups_on(gap.cpu, stages) {
            entry(&mut self.cpus, gap.cpu, index, &self.groups[index]).gap_ns += nanoseconds;
        }
    }

    fn notice(&mut self, notice: String) {
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    fn changed(&mut self, CpuChange { cpu, .. }: CpuChange) {
        self.unplaced |= self.places.sure_of(cpu).is_none();
        self.uncore
            .iter_mut()
            .for_each(|(_, domains)| domains.expect_change());
        // A CPU that was asked for by number has its lines even while it is offline.
        if self.chosen.is_some() {
            for index in self.groups_on(cpu, &BOTH) {
                entry(&mut self.cpus, cpu, index, &self.groups[index]);
            }
        }
    }

    fn settle(&mut self) {
        self.place_new_cpus();
        let settle = |(_, domains): &mut (Group, Domains)| domains.settle().err();
        let errors: Vec<Error> = self.uncore.iter_mut().filter_map(settle).collect();
        for error in errors {
            self.notice(format!("an uncore event could not follow its CPU: {error}"));
        }
    }
}
