//! Publishes uncore snapshots, from the timer of a clock event: these counters must not be read
//! in an NMI.
//!
//! The program is not the event's own, because the kernel would skip each sample that interrupts it.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;

use crate::counters::Slots;
use crate::kernel::{now, read};
use crate::maps::{ThisCpu, domain};

/// Its argument is the timer.
#[raw_tracepoint]
pub fn hrtimer_expire_entry(context: RawTracePointContext) -> u32 {
    publish(context.arg(0));
    0
}

#[inline(always)]
fn publish(timer: u64) -> Option<()> {
    let cpu = ThisCpu::get()?;
    let ours = cpu.slot.uncore_timer.get();
    let event = timer.wrapping_sub(config!(offsets.event_hw_hrtimer));
    (ours != 0 && read::<u64>(event, config!(offsets.event_id)) == ours).then_some(())?;
    let slots = Slots::get()?;
    for (counter, number) in (0..).zip(&cpu.slot.domains) {
        if counter >= config!(uncore) {
            break;
        }
        if let Some(domain) = domain(number.get()) {
            domain.tick(cpu.number, now(), |slot| slots.read(slot));
        }
    }
    Some(())
}
