//! A record's CPU in the bits of `misc` that the kernel leaves unused.
//!
//! perf's own field takes 8 bytes of each sample, so a recording has it only where perf's would.

use crate::machine::Cpu;
use crate::record::{EventInfo, Header};

/// Above the mode, and below the flags. The value is one more than the CPU, or 0.
const SHIFT: u32 = 3;
const LARGEST: u32 = 0x1ff;

/// Whether the records of this stream have their CPU in `misc`.
pub fn is_used(header: &Header) -> bool {
    let needs_field =
        |event: &EventInfo| event.fields.raw || event.fields.memory || event.is_off_cpu();
    header.is_per_task
        && header.host.topology.possible.span() <= LARGEST as usize
        && !header.events.iter().any(needs_field)
}

#[inline]
pub fn encode(cpu: Option<Cpu>) -> u32 {
    cpu.filter(|cpu| cpu.0 < LARGEST)
        .map_or(0, |cpu| (cpu.0 + 1) << SHIFT)
}

#[inline]
pub fn decode(misc: u16) -> Option<Cpu> {
    (u32::from(misc) >> SHIFT & LARGEST).checked_sub(1).map(Cpu)
}
