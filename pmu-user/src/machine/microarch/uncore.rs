//! How many counters an uncore box has.

use super::Microarch;
use crate::machine::{CpuId, Pmu};

/// The counters of one uncore PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BoxCounters {
    /// Each event has a counter of its own that always runs.
    FreeRunning,
    /// This many general counters.
    Programmable(u32),
    Unknown,
}

impl BoxCounters {
    /// The counters to which the driver ties the event with this `config`, whatever a table says.
    pub(crate) fn constraint(cpu_id: CpuId, pmu: &Pmu, config: u64) -> Option<u32> {
        let from_ice_lake = Microarch::find(cpu_id, "cpu").is_some_and(|core| core.general >= 8);
        match config as u8 {
            _ if pmu.family() != "uncore_iio" || !from_ice_lake => None,
            0x02 | 0x03 | 0x83 => Some(0x3),
            0x88 | 0xc0 | 0xc5 | 0xd5 => Some(0xc),
            _ => None,
        }
    }

    /// Whether the driver lets every event of this box use any counter.
    pub(crate) fn is_unconstrained(pmu: &Pmu) -> bool {
        matches!(pmu.family(), "amd_l3" | "amd_df" | "amd_umc" | "uncore_imc")
    }

    pub(crate) fn find(cpu_id: CpuId, pmu: &Pmu) -> Self {
        let kind = pmu.family().strip_prefix("uncore_").unwrap_or(pmu.family());
        let core = Microarch::find(cpu_id, "cpu");
        let hybrid = core != Microarch::find(cpu_id, "cpu_atom");
        let mut unusual = core.iter().flat_map(|core| core.box_counters);
        if let Some(&(_, count)) = unusual.find(|(unusual, _)| *unusual == kind) {
            return Self::Programmable(count);
        }
        Self::Programmable(match kind {
            "power" | "power_core" | "cstate_core" | "cstate_module" | "cstate_pkg" => {
                return Self::FreeRunning;
            }
            _ if kind.starts_with("i915") || kind.ends_with("free_running") => {
                return Self::FreeRunning;
            }
            // The one memory controller of a client processor before Tiger Lake.
            _ if pmu.name == "uncore_imc" => return Self::FreeRunning,
            "imc" if hybrid => 5,
            "amd_l3" => 6,
            "amd_df" | "amd_umc" => 4,
            "ubox" | "irp" | "arb" => 2,
            "cha" | "imc" | "iio" | "upi" | "m2m" | "m2pcie" | "m3upi" | "pcu" | "qpi" | "ha" => 4,
            _ => return Self::Unknown,
        })
    }
}
