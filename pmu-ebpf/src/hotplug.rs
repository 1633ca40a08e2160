//! Follows CPUs through the step at which their perf events die or become possible again.

use aya_ebpf::bindings::BPF_RB_FORCE_WAKEUP;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::warn;
use pmu_common::accounting::Generation;
use pmu_common::maps::Control;
use pmu_common::ring::HotplugMessage;

use crate::kernel::{Task, current_id_in, now, repeat};
use crate::maps::{HOTPLUG, ThisCpu, control};
use crate::threads::switch;

/// The most rounds that one `bpf_loop` may run.
const MAX_ROUNDS: u32 = 1 << 23;
/// Enough loops to outlast the longest hold on any CPU.
const HOLD_LOOPS: u32 = 256;

/// The CPU of a `cpuhp` tracepoint at `perf:online`, and whether it is on its way up. Their
/// arguments are the CPU, the state that it heads for or has reached, and the step.
#[inline(always)]
fn at_perf_step(context: &RawTracePointContext) -> Option<(ThisCpu, bool)> {
    let (number, state, step): (u32, u32, u32) = (context.arg(0), context.arg(1), context.arg(2));
    // The CPU that controls the transition fires these too.
    let cpu = ThisCpu::get()
        .filter(|cpu| cpu.number == number && u64::from(step) == config!(perf_step))?;
    Some((cpu, state >= step))
}

#[raw_tracepoint]
pub fn cpuhp_enter(context: RawTracePointContext) -> u32 {
    if let Some((cpu, false)) = at_perf_step(&context) {
        // The last moment at which this CPU's counters are alive.
        if config!(counters) != 0 {
            let task = Task::current();
            switch(cpu, task, task);
        }
        announce(&context, cpu, false, 0);
    }
    0
}

#[raw_tracepoint]
pub fn cpuhp_exit(context: RawTracePointContext) -> u32 {
    if let Some((cpu, true)) = at_perf_step(&context) {
        let hold = if may_hold() { config!(hold_ns) } else { 0 };
        let mut message = announce(&context, cpu, true, hold);
        if config!(hold_ns) != 0 {
            repeat(HOLD_LOOPS, wait_long, &mut message);
        }
    }
    0
}

/// Its last argument says whether a step of suspend or resume begins or ends.
#[raw_tracepoint]
pub fn suspend_resume(context: RawTracePointContext) -> u32 {
    if let Some(control) = control() {
        control.suspending.set(context.arg::<u8>(2).into());
    }
    0
}

/// A dying tool keeps its programs until it has closed its events, which can wait for hotplug.
#[raw_tracepoint]
pub fn sched_process_exit(_: RawTracePointContext) -> u32 {
    if let Some(control) = control() {
        let [device, inode] = &control.namespace;
        if current_id_in(device.get(), inode.get()).map(u64::from) == Some(control.hold_owner.get())
        {
            control.hold_owner.set(0);
        }
    }
    0
}

#[inline(always)]
fn may_hold() -> bool {
    control().is_some_and(Control::may_hold)
}

#[inline(always)]
fn announce(
    context: &RawTracePointContext,
    cpu: ThisCpu,
    arrived: bool,
    hold: u64,
) -> HotplugMessage {
    let time = now();
    let mut message = HotplugMessage {
        time,
        generation: cpu.slot.hotplug.step().0,
        held_until: time + hold,
        cpu: cpu.number,
        arrived: arrived.into(),
    };
    if HOTPLUG
        .output_untyped::<HotplugMessage>(&message, BPF_RB_FORCE_WAKEUP.into())
        .is_err()
    {
        warn!(
            context,
            "too many hotplug steps went unread: CPU {} may be unwatched", cpu.number
        );
        message.held_until = time;
    }
    message
}

extern "C" fn wait_long(round: u32, message: &mut HotplugMessage) -> u64 {
    repeat(MAX_ROUNDS, wait, message);
    wait(round, message)
}

#[inline(never)]
extern "C" fn wait(_: u32, message: &mut HotplugMessage) -> u64 {
    let held = |cpu: ThisCpu| {
        cpu.slot
            .hotplug
            .holds(Generation(message.generation), now(), message.held_until)
    };
    if ThisCpu::get().is_some_and(held)
        && control().is_some_and(|control| control.hold_owner.get() != 0)
    {
        0
    } else {
        1
    }
}
