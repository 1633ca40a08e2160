//! Publishes uncore snapshots. It runs on a clock event, since these counters must not be read
//! in an NMI.

use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;

use crate::counters::Slots;
use crate::kernel::now;
use crate::maps::{ThisCpu, station};

#[perf_event]
pub fn publish_uncore(_: PerfEventContext) -> u32 {
    let (Some(cpu), Some(slots)) = (ThisCpu::get(), Slots::get()) else {
        return 0;
    };
    for (counter, number) in (0..).zip(&cpu.slot.stations) {
        if counter >= config!(uncore) {
            break;
        }
        if let Some(station) = station(number.get()) {
            station.tick(cpu.number, now(), |slot| slots.read(slot));
        }
    }
    0
}
