//! What a computer has: PMUs, topology and CPU id, read from a sysfs root.

mod cpu;
mod cpu_id;
mod pmu;
mod topology;

use std::path::PathBuf;
use std::sync::Arc;

pub use cpu::{Cpu, CpuSet};
pub use cpu_id::{CpuId, Vendor};
pub use pmu::{Pmu, PmuKind};
pub use topology::{Place, Topology};

use crate::error::Result;

/// This computer, or a description of another.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The folder that stands for `/sys`.
    pub sysfs: PathBuf,
    pub cpu_id: CpuId,
    pub topology: Topology,
    pub pmus: Vec<Arc<Pmu>>,
    pub nmi_watchdog: bool,
}

impl Machine {
    /// The computer that this process runs on.
    pub fn current() -> Result<Self> {
        todo!()
    }

    /// Whether the CPU's own counters can be used: most guests have none.
    pub fn has_core_pmu(&self) -> bool {
        self.pmus.iter().any(|pmu| pmu.kind == PmuKind::Core)
    }

    /// The text of the tracefs `format` file of the tracepoint `system:name`.
    pub fn tracepoint_format(&self, system: &str, name: &str) -> Result<String> {
        todo!("{system}{name}")
    }
}
