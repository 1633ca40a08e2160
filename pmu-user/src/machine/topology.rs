//! Which CPUs a machine has, and where each one sits.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Cpu, CpuSet};
use crate::error::Result;

/// Where a CPU sits. The kernel tells this only for online CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub socket: u32,
    pub die: u32,
    pub core: u32,
    pub node: u32,
    /// The id of its last-level cache.
    pub cache: u32,
}

/// The CPUs of a machine at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    /// Every CPU that could ever come online.
    pub possible: CpuSet,
    /// Those that are plugged in.
    pub present: CpuSet,
    pub online: CpuSet,
    pub places: BTreeMap<Cpu, Place>,
}

impl Topology {
    pub fn read(sysfs: &Path) -> Result<Self> {
        todo!("{sysfs:?}")
    }

    /// The CPUs that are online now: one file read.
    pub fn online_now(sysfs: &Path) -> Result<CpuSet> {
        todo!("{sysfs:?}")
    }
}
