//! Where each CPU sits, remembered while it is offline.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use crate::error::Result;
use crate::machine::{Cpu, CpuSet, Machine, Place, Topology};

/// The places of the CPUs that have been seen online. The kernel tells no others.
#[derive(Clone, Debug)]
pub struct Places {
    sysfs: PathBuf,
    known: BTreeMap<Cpu, Place>,
    /// Seen only on their way up or down, when sysfs lacks their caches.
    unsure: BTreeSet<Cpu>,
}

impl Places {
    pub fn new(machine: &Machine) -> Self {
        Self {
            sysfs: machine.sysfs.clone(),
            known: machine.topology.places.clone(),
            unsure: BTreeSet::new(),
        }
    }

    /// Looks up the CPUs that are new, and gives all that are online.
    pub fn refresh(&mut self) -> Result<CpuSet> {
        let online = Topology::online_now(&self.sysfs)?;
        let new = online.iter().filter(|&cpu| self.sure_of(cpu).is_none());
        let new: Vec<_> = new.map(|cpu| (cpu, self.is_at_rest(cpu))).collect();
        if !new.is_empty() {
            let places = Topology::read(&self.sysfs)?.places;
            for (cpu, was_at_rest) in new {
                let Some(&place) = places.get(&cpu) else {
                    continue;
                };
                self.known.insert(cpu, place);
                if was_at_rest && self.is_at_rest(cpu) {
                    self.unsure.remove(&cpu);
                } else {
                    self.unsure.insert(cpu);
                }
            }
        }
        Ok(online)
    }

    pub fn of(&self, cpu: Cpu) -> Option<Place> {
        self.known.get(&cpu).copied()
    }

    /// The place, unless it may still be corrected.
    pub fn sure_of(&self, cpu: Cpu) -> Option<Place> {
        self.of(cpu).filter(|_| !self.unsure.contains(&cpu))
    }

    pub fn known(&self) -> impl Iterator<Item = (Cpu, Place)> + '_ {
        self.known.iter().map(|(&cpu, &place)| (cpu, place))
    }

    fn is_at_rest(&self, cpu: Cpu) -> bool {
        let folder = (self.sysfs).join(format!("devices/system/cpu/cpu{cpu}/hotplug"));
        fs::read(folder.join("state")).ok() == fs::read(folder.join("target")).ok()
    }
}
