//! How many counters an uncore box has.

use super::Microarch;
use crate::machine::{CpuId, Pmu};

/// The counters of one uncore PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UncoreBox {
    /// Each event has a counter of its own that always runs.
    FreeRunning,
    /// This many general counters.
    Programmable(u32),
    Unknown,
}

impl UncoreBox {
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

    pub(crate) fn find(cpu_id: CpuId, pmu: &str) -> Self {
        let kind = pmu.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
        let core = Microarch::find(cpu_id, "cpu").map_or("", |facts| facts.name);
        let hybrid = Microarch::find(cpu_id, "cpu") != Microarch::find(cpu_id, "cpu_atom");
        Self::Programmable(match kind.strip_prefix("uncore_").unwrap_or(kind) {
            "power" | "power_core" | "cstate_core" | "cstate_module" | "cstate_pkg" => {
                return Self::FreeRunning;
            }
            _ if pmu.starts_with("i915") => return Self::FreeRunning,
            kind if kind.ends_with("free_running") => return Self::FreeRunning,
            // The one memory controller of a client processor before Tiger Lake.
            _ if pmu == "uncore_imc" => return Self::FreeRunning,
            "imc" if hybrid => 5,
            _ if pmu == "amd_l3" => 6,
            "amd_df" if matches!(core, "Zen 4" | "Zen 5") => 16,
            "amd_df" | "amd_umc" => 4,
            "irp" if matches!(core, "Ivy Bridge-EP" | "Haswell" | "Broadwell") => 4,
            "ubox" | "irp" | "arb" => 2,
            "m3upi" if core == "Skylake" => 3,
            "cha" | "imc" | "iio" | "upi" | "m2m" | "m2pcie" | "m3upi" | "pcu" | "qpi" | "ha" => 4,
            _ => return Self::Unknown,
        })
    }
}
