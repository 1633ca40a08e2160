//! What each microarchitecture's PMU has, and which events may use what.

mod cores;
mod uncore;

pub(crate) use uncore::UncoreBox;

use super::{CpuId, Pmu, Vendor};

/// The family of a core PMU, which decides how its `config` is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Intel,
    Amd,
    Arm,
}

/// The events that a rule is about. A code is the unit mask above the event byte, as in 0x01b7.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codes {
    Exactly(u16),
    /// A range of event bytes, with any unit mask.
    Events(u8, u8),
}

impl Codes {
    pub(crate) fn contains(self, code: u16) -> bool {
        match self {
            Self::Exactly(only) => code == only,
            Self::Events(first, last) => (first..=last).contains(&(code as u8)),
        }
    }
}

/// Events and the mask of the general counters that they may use. The first match wins.
pub(crate) type Rows = &'static [(Codes, u32)];

/// One offcore response register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OffcoreRegister {
    /// The low 16 bits of the `config` that uses it.
    pub(crate) code: u16,
    /// The bits of `config1` that the kernel accepts for it.
    pub(crate) mask: u64,
}

/// The facts of one kind of core.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Microarch {
    pub(crate) name: &'static str,
    pub(crate) family: Family,
    /// General counters for each thread.
    pub(crate) general: u32,
    /// Without SMT, a thread has its sibling's general counters too.
    pub(crate) doubles_without_smt: bool,
    /// The memory events 0xd0 to 0xd3 leak into the SMT sibling's counters.
    pub(crate) smt_erratum: bool,
    /// Event codes, each with the fixed counter that can count it.
    pub(crate) fixed: &'static [(u16, u8)],
    /// How many topdown metrics the hardware derives from `slots`.
    pub(crate) metrics: u8,
    pub(crate) rows: Rows,
    /// Tried before `rows`, and before the fixed counters, for a precise event.
    pub(crate) precise_rows: Rows,
    /// The general counters that can serve `:ppp`.
    pub(crate) most_precise: u32,
    pub(crate) offcore: &'static [OffcoreRegister],
    /// The code whose `config1` is a load latency threshold.
    pub(crate) load_latency: Option<u16>,
    /// The codes whose `config1` selects a front-end event.
    pub(crate) front_end: &'static [u16],
    /// The codes whose `config1` goes to one of two snoop response registers.
    pub(crate) snoop: &'static [u16],
    /// Sampled loads tell their data source only in a group with `mem-loads-aux`.
    pub(crate) loads_need_aux: bool,
}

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
