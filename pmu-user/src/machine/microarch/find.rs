//! Which facts belong to a processor.

use super::cores;
use super::facts::Microarch;
use crate::machine::{CpuId, Pmu, Vendor};

impl Microarch {
    /// The facts of the core PMU named `pmu` on this processor, if it is one that we know.
    pub(crate) fn find(cpu_id: CpuId, pmu: &str) -> Option<&'static Self> {
        match cpu_id {
            CpuId::X86 {
                vendor,
                family,
                model,
                ..
            } => match vendor {
                Vendor::Intel => cores::intel(family, model, pmu),
                Vendor::Amd => cores::amd(family, model),
            },
            CpuId::Arm { .. } => Some(&cores::ARMV8),
            CpuId::Unknown => pmu.starts_with("armv").then_some(&cores::ARMV8),
        }
    }

    /// Like [`Self::find`], but else the least that a processor of this make has.
    pub(crate) fn find_or_assume(cpu_id: CpuId, pmu: &Pmu) -> &'static Self {
        Self::find(cpu_id, &pmu.name).unwrap_or_else(|| match cpu_id {
            CpuId::X86 {
                vendor: Vendor::Amd,
                ..
            } => &cores::AMD,
            _ if pmu.aliases().any(|name| name == "slots") => &cores::INTEL_WITH_TOPDOWN,
            _ => &cores::INTEL,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(vendor: Vendor, family: u32, model: u32, pmu: &str) -> Option<&'static str> {
        let cpu_id = CpuId::X86 {
            vendor,
            family,
            model,
            stepping: 0,
        };
        Microarch::find(cpu_id, pmu).map(|facts| facts.name)
    }

    /// On a hybrid processor the PMU's name picks the core, and a future model is not guessed.
    #[test]
    fn the_pmu_picks_the_core() {
        let intel = |model, pmu| name(Vendor::Intel, 6, model, pmu);
        assert_eq!(intel(0x97, "cpu_core"), Some("Golden Cove"));
        assert_eq!(intel(0x97, "cpu_atom"), Some("Gracemont"));
        assert_eq!(intel(0xc5, "cpu_lowpower"), Some("Crestmont"));
        assert_eq!(intel(0xfe, "cpu"), None);
        assert_eq!(name(Vendor::Amd, 25, 0x11, "cpu"), Some("Zen 4"));
    }
}
