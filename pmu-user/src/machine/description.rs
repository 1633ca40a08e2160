//! A computer as its sysfs describes it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{CpuId, CpuSet, Pmu, PmuKind, Topology, kernel_setting, sysfs, topology};
use crate::error::{Refusal, Result};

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

const LIVE_SYSFS: &str = "/sys";

impl Machine {
    /// The computer that this process runs on.
    pub fn current() -> Result<Self> {
        let mut machine = Self::read(Path::new(LIVE_SYSFS))?;
        machine.cpu_id = CpuId::from_cpuinfo().unwrap_or(machine.cpu_id);
        machine.nmi_watchdog = kernel_setting("nmi_watchdog") == Some(1);
        Ok(machine)
    }

    /// The computer that `root`, a copy of its `/sys`, describes. Two files at the top of the copy
    /// may add what sysfs lacks: `cpuid`, in perf's spelling, and `nmi_watchdog`, 0 or 1.
    pub fn read(root: &Path) -> Result<Self> {
        if !root.join(topology::CPUS).is_dir() {
            let rule = format!("it has no {}, so it is not a sysfs", topology::CPUS);
            let fix = "mount sysfs, or save another machine's with `pmu doctor --snapshot DIR`";
            return Err(Refusal::new(root.display().to_string(), rule, fix).into());
        }
        let topology = Topology::read(root)?;
        let cpu_id = sysfs::value(root.join("cpuid"))
            .or_else(|| CpuId::from_sysfs(root, topology.online.iter().next()?));
        Ok(Self {
            sysfs: root.to_owned(),
            cpu_id: cpu_id.unwrap_or_default(),
            topology,
            pmus: Pmu::read_all(root).into_iter().map(Arc::new).collect(),
            nmi_watchdog: sysfs::value(root.join("nmi_watchdog")) == Some(1),
        })
    }

    /// Whether this is the computer that the process runs on.
    pub fn is_live(&self) -> bool {
        self.sysfs == Path::new(LIVE_SYSFS)
    }

    /// Whether the CPU's own counters can be used: most guests have none.
    pub fn has_core_pmu(&self) -> bool {
        self.core_pmus().next().is_some()
    }

    /// One PMU for each kind of core.
    pub fn core_pmus(&self) -> impl Iterator<Item = &Arc<Pmu>> {
        self.pmus.iter().filter(|pmu| pmu.kind == PmuKind::Core)
    }

    /// Whether it has several kinds of core, each with a PMU of its own.
    pub fn is_hybrid(&self) -> bool {
        self.core_pmus().count() > 1
    }

    /// The PMU of exactly this name.
    pub fn pmu(&self, name: &str) -> Option<&Arc<Pmu>> {
        self.pmus.iter().find(|pmu| pmu.name == name)
    }

    /// The processor behind a core PMU. The cores of a big.LITTLE machine have different ids.
    pub fn cpu_id_of(&self, pmu: &Pmu) -> CpuId {
        let several = matches!(self.cpu_id, CpuId::Arm { .. }) && self.is_hybrid();
        let first = pmu.online_cpus(&self.topology.online).iter().next();
        let own = first.filter(|_| several);
        own.and_then(|cpu| CpuId::from_sysfs(&self.sysfs, cpu))
            .unwrap_or(self.cpu_id)
    }

    /// Whether some core runs more than one thread.
    pub fn smt(&self) -> bool {
        let cpus = self.sysfs.join(topology::CPUS);
        let has_sibling = |cpu| {
            let siblings = cpus.join(format!("cpu{cpu}/topology/thread_siblings_list"));
            sysfs::value(siblings).is_some_and(|siblings: CpuSet| siblings.len() > 1)
        };
        match sysfs::value::<u8>(cpus.join("smt/active")) {
            Some(active) => active == 1,
            None => self.topology.online.iter().any(has_sibling),
        }
    }

    /// Whether the machine says that it runs under a hypervisor.
    pub fn is_guest(&self) -> bool {
        // Feature 0x9F is x86's hypervisor bit; Arm guests are known by their firmware.
        let contains = |file: &str, words: &[&str]| {
            let text = sysfs::text(self.sysfs.join(file)).unwrap_or_default();
            words.iter().any(|word| text.contains(word))
        };
        contains("devices/system/cpu/modalias", &[",009F"])
            || contains("class/dmi/id/sys_vendor", &["QEMU"])
            || contains("firmware/devicetree/base/compatible", &["dummy-virt"])
    }
}
