//! The flags that describe another machine.

use std::path::PathBuf;

use crate::error::Result;
use crate::machine::{CpuId, Machine};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Switch {
    On,
    Off,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Another machine")]
pub struct MachineArgs {
    /// Read this folder instead of /sys; `pmu doctor --snapshot` saves one
    #[arg(long, value_name = "DIR")]
    sysfs: Option<PathBuf>,
    /// The processor, as in GenuineIntel-6-8F-8, AuthenticAMD-25-11-1 or 0x410fd0c0
    #[arg(long, value_name = "ID")]
    cpuid: Option<CpuId>,
    /// Whether the NMI watchdog holds a counter
    #[arg(long, value_name = "STATE", ignore_case = true)]
    nmi_watchdog: Option<Switch>,
}

impl MachineArgs {
    /// This machine, with whatever the flags replace.
    pub fn machine(&self) -> Result<Machine> {
        let mut machine = match &self.sysfs {
            Some(root) => Machine::read(root)?,
            None => Machine::current()?,
        };
        machine.cpu_id = self.cpuid.unwrap_or(machine.cpu_id);
        if let Some(state) = self.nmi_watchdog {
            machine.nmi_watchdog = state == Switch::On;
        }
        Ok(machine)
    }
}
