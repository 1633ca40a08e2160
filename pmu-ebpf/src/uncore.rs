//! Publishes uncore snapshots. It runs on a clock event, since these counters must not be read
//! in an NMI.

use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;

use crate::counters::Slots;
use crate::kernel::now;
use crate::maps::{ThisCpu, domain};

#[perf_event]
pub fn publish_uncore(_: PerfEventContext) -> u32 {
    let (Some(cpu), Some(slots)) = (ThisCpu::get(), Slots::get()) else {
        return 0;
    };
    for (counter, number) in (0..).zip(&cpu.slot.domains) {
        if counter >= config!(uncore) {
            break;
        }
        if let Some(domain) = domain(number.get()) {
            domain.tick(cpu.number, now(), |slot| slots.read(slot));
        }
    }
    0
}
