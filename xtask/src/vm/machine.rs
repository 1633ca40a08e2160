//! The kinds of x86 machine that a guest can be.

use clap::ValueEnum as _;

/// Without CMPXCHG16B: QEMU 7.2 can corrupt the flags there, if it was just interrupted.
const CPU: &str = "qemu64,-cx16";

/// An x86 machine. All but `Plain` have the emulated PMU of `tests/machines`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Machine {
    /// No PMU
    Plain,
    /// AMD Milan: IBS, L3 and data fabric counters
    Zen3,
    /// AMD Genoa: also PerfMonV2 and memory controllers
    Zen4,
    /// Intel Skylake-SP with SMT: offcore, PEBS
    Skylake,
    /// Intel Sapphire Rapids: offcore, adaptive PEBS, topdown
    Spr,
    /// Intel Alder Lake: two big cores and two small ones
    Alderlake,
}

impl Machine {
    pub fn name(self) -> String {
        let value = self.to_possible_value().expect("no variant is hidden");
        value.get_name().to_owned()
    }

    /// For QEMU's `-cpu`. The PMU goes by the vendor, family and model.
    pub fn cpu(self) -> String {
        let identity = match self {
            Self::Plain => return CPU.into(),
            Self::Zen3 => "AuthenticAMD,family=25,model=1,stepping=1,xlevel=0x80000022",
            Self::Zen4 => "AuthenticAMD,family=25,model=17,stepping=1,xlevel=0x80000022",
            Self::Skylake => "GenuineIntel,family=6,model=85,stepping=4",
            Self::Spr => "GenuineIntel,family=6,model=143,stepping=8",
            Self::Alderlake => "GenuineIntel,family=6,model=151,stepping=2,level=0x1a",
        };
        format!("{CPU},pmu=on,-hypervisor,-svm,vendor={identity}")
    }

    /// For QEMU's `-smp`.
    pub fn topology(self) -> &'static str {
        match self {
            Self::Skylake => "4,sockets=1,cores=2,threads=2",
            Self::Alderlake => "4,sockets=1,cores=4",
            _ => "4,sockets=2,cores=2",
        }
    }
}
