//! Which processor a machine has.

/// The maker of an x86 processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Intel,
    Amd,
}

/// A processor model. It parses from and prints as perf's spelling, `GenuineIntel-6-8F-8`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CpuId {
    X86 {
        vendor: Vendor,
        family: u32,
        model: u32,
        stepping: u32,
    },
    Arm {
        midr: u64,
    },
    #[default]
    Unknown,
}
