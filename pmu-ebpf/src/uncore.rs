//! Publishes uncore snapshots. It runs on a clock event, since these counters must not be read
//! in an NMI.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_RB_FORCE_WAKEUP;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;

use crate::counters::Slots;
use crate::kernel::now;
use crate::maps::{HOTPLUG, ThisCpu, domain};
use crate::sample::context::Context;

#[perf_event]
pub fn publish_uncore(context: PerfEventContext) -> u32 {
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
    // Only a tick would restart the timer, and an idle CPU has none. So userspace does.
    if Context(context.as_ptr()).overflow(0).throttles() && cpu.slot.timer_throttled.get() == 0 {
        cpu.slot.timer_throttled.set(1);
        let _ = HOTPLUG.output_untyped::<u64>(&0, BPF_RB_FORCE_WAKEUP.into());
    }
    0
}
