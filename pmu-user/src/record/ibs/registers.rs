//! The IBS registers' fields, by position alone. Whether one is valid is decided elsewhere.

use crate::machine::CpuId;

/// Declares a register: a flag is one bit, and a field runs from its lowest bit to its highest.
macro_rules! register {
    ($(#[$doc:meta])* $name:ident {
        flags: $($flag:ident = $bit:literal),*;
        fields: $($field:ident = $low:literal..=$high:literal),*;
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name(pub u64);

        impl $name {
            $(pub fn $flag(self) -> bool {
                self.0 & (1 << $bit) != 0
            })*
            $(pub fn $field(self) -> u32 {
                (self.0 << (63 - $high) >> (63 - $high + $low)) as u32
            })*
        }
    };
}

register! {
    /// CPUID 8000_001Bh, which starts every raw sample.
    Caps {
        flags: branch_target = 5, rip_check = 7, fused_branch = 8, fetch_extended = 9, zen4 = 11,
            latency_filter = 12, page_size_field = 19;
        fields: ;
    }
}

register! {
    FetchCtl {
        flags: valid = 49, completed = 50, icache_miss = 51, phys_valid = 52, l1_tlb_miss = 55,
            l2_tlb_miss = 56, randomized = 57, l2_miss = 58, l3_miss_only = 59,
            op_cache_miss = 60, l3_miss = 61;
        fields: max_sixteenths = 0..=15, sixteenths = 16..=31, latency = 32..=47,
            page_size = 53..=54;
    }
}

register! {
    OpCtl {
        flags: l3_miss_only = 16, valid = 18, counts_ops = 19, latency_filter = 63;
        fields: max_low = 0..=15, max_high = 20..=26, count = 32..=58, latency_threshold = 59..=62;
    }
}

register! {
    OpData {
        flags: is_return = 34, taken = 35, mispredicted = 36, branch = 37, rip_invalid = 38,
            fused = 39, microcode = 40;
        fields: completion_to_retire = 0..=15, tag_to_retire = 16..=31;
    }
}

register! {
    OpData2 {
        flags: remote_node = 4, owned = 5;
        fields: source_low = 0..=2, source_high = 6..=7;
    }
}

register! {
    OpData3 {
        flags: load = 0, store = 1, l1_tlb_miss = 2, l2_tlb_miss = 3, l1_tlb_2m = 4, l1_tlb_1g = 5,
            l2_tlb_2m = 6, dcache_miss = 7, misaligned = 8, write_combining = 13, uncached = 14,
            locked = 15, no_miss_buffer = 16, addr_valid = 17, phys_valid = 18, l2_tlb_1g = 19,
            l2_miss = 20, prefetch = 21;
        fields: page_size = 4..=5, width_code = 22..=25, open_requests = 26..=31,
            miss_latency = 32..=47, tlb_refill_latency = 48..=63;
    }
}

impl FetchCtl {
    pub fn max_count(self) -> u32 {
        self.max_sixteenths() << 4
    }

    pub fn count(self) -> u32 {
        self.sixteenths() << 4
    }
}

impl OpCtl {
    pub fn max_count(self) -> u32 {
        self.max_high() << 20 | self.max_low() << 4
    }
}

impl OpData2 {
    pub fn source(self, caps: Caps) -> u32 {
        let high = if caps.zen4() { self.source_high() } else { 0 };
        high << 3 | self.source_low()
    }
}

impl OpData3 {
    /// The access's size in bytes.
    pub fn width(self) -> Option<u32> {
        self.width_code().checked_sub(1).map(|power| 1 << power)
    }
}

/// A raw sample: the capabilities, then registers that are not aligned.
pub struct Payload<'a> {
    pub caps: Caps,
    registers: &'a [[u8; 8]],
}

impl<'a> Payload<'a> {
    pub fn new(raw: &'a [u8]) -> Option<Self> {
        let (caps, registers) = raw.split_first_chunk()?;
        Some(Self {
            caps: Caps(u32::from_le_bytes(*caps).into()),
            registers: registers.as_chunks().0,
        })
    }

    pub fn register(&self, position: usize) -> Option<u64> {
        self.registers
            .get(position)
            .copied()
            .map(u64::from_le_bytes)
    }
}

/// The faults of a processor model that leave wrong bits in its registers.
#[derive(Clone, Copy, Debug)]
pub struct Errata {
    /// Family 19h models 00h to 0Fh: errata 1197, 1238, 1293 and 1347.
    pub early_zen3: bool,
    /// No Zen 3 tells the state of a line that another cache served.
    pub no_hit_state: bool,
}

impl Errata {
    pub fn of(cpu_id: CpuId) -> Self {
        let model = match cpu_id {
            CpuId::X86 {
                family: 0x19,
                model,
                ..
            } => Some(model),
            _ => None,
        };
        Self {
            early_zen3: matches!(model, Some(0..=0xf)),
            no_hit_state: matches!(model, Some(0..=0xf | 0x20..=0x5f)),
        }
    }
}
