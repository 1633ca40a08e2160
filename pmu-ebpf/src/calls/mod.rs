//! Times the calls of functions, from uprobes on their first and their return instructions.

mod atomic;
mod clock;
mod frames;
mod maps;
mod registers;

use aya_ebpf::bindings::BPF_RB_FORCE_WAKEUP;
use aya_ebpf::macros::{raw_tracepoint, uprobe};
use aya_ebpf::programs::{ProbeContext, RawTracePointContext};
use pmu_common::calls::{Actions, Execution};

use crate::kernel::Task;
use crate::threads::watched;
use clock::Clock;
use frames::{Continuation, Place};
use maps::{NEW_PROCESSES, Owner};
use registers::Registers;

#[uprobe]
pub fn call_site(context: ProbeContext) -> u32 {
    hit(Registers(context.regs.cast()));
    0
}

/// On `sched_process_fork`: tells userspace of each process that a watched thread makes.
#[raw_tracepoint]
pub fn new_process(context: RawTracePointContext) -> u32 {
    let child = Task(context.arg(1));
    if watched(Task::current()).is_some() && child.leader().0 == child.0 {
        let _ = NEW_PROCESSES.output_untyped::<u32>(&child.id(), BPF_RB_FORCE_WAKEUP.into());
    }
    0
}

#[inline(always)]
fn hit(registers: Registers) -> Option<()> {
    let control = maps::control().filter(|control| control.enabled.get() != 0)?;
    let site = maps::site(registers.cookie(), registers.ip())?;
    let actions = Actions::from_bits_retain(site.actions.get());
    let task = Task::current();
    let counts = watched(task)?;
    let clock_of = |owner| {
        let clock = Clock::of(owner);
        if clock.is_none() && actions.contains(Actions::ENTER) {
            frames::count_only(site.function.get() as u32);
        }
        clock
    };
    let owner = Owner::thread(task);
    let thread = clock_of(owner)?;
    if config!(counters) != 0 {
        thread.count(task, counts);
    }

    let sp = registers.sp().wrapping_add(site.frame_bytes.get());
    let (place, clock) = if actions.contains(Actions::GO) {
        let goroutine = Owner::goroutine(registers.goroutine(), task);
        let clock = clock_of(goroutine)?;
        thread.find_running(goroutine, clock);
        (
            Place::new(goroutine, registers.go_stack_end().wrapping_sub(sp)),
            clock,
        )
    } else {
        (Place::new(owner, sp), thread)
    };
    clock.tick();
    if actions.contains(Actions::GO_SCHEDULE) {
        thread.run(0);
    }
    if actions.contains(Actions::GO_EXECUTE) {
        thread.run(registers.first_go_argument());
    }

    let return_address = registers.return_address(sp);
    step(
        &place,
        return_address,
        actions,
        site.function.get() as u32,
        clock,
    );

    let execution = site.execution.get();
    let cost = control.costs.get(execution as usize)?;
    clock.take_out_time(cost);
    if actions.contains(Actions::GO) {
        thread.take_out_time(cost);
    }
    if config!(counters) != 0 {
        thread.take_out_counts(cost);
        let is_stepped = execution == Execution::Stepped as u64
            || execution == Execution::Return as u64 && cfg!(bpf_target_arch = "x86_64");
        if is_stepped && task.in_mm(config!(mm_xol_area)) == 0 {
            thread.take_out_counts(&control.first_step);
        }
    }
    Some(())
}

/// Does what the site means for the calls that are open at `place`.
#[inline(never)]
fn step(place: &Place, return_address: u64, actions: Actions, function: u32, clock: &Clock) {
    if actions.contains(Actions::UNMEASURED) && !place.has_jumped_out(return_address) {
        return;
    }
    if actions.contains(Actions::NOT_TAKEN) {
        place.expect(return_address, Continuation::None);
    }
    if actions.contains(Actions::ENTER) {
        place.enter(return_address, function, clock);
    }
    if actions.contains(Actions::LOOP) {
        place.expect(return_address, Continuation::Loop);
    }
    if actions.contains(Actions::TAIL_CALL) {
        place.expect(return_address, Continuation::TailCall);
    }
    if actions.contains(Actions::LEAVE) {
        place.leave(return_address);
    }
    if actions.contains(Actions::JUMP_OUT) {
        place.jump_out(return_address);
    }
    if actions.contains(Actions::RETURN) {
        place.finish(return_address, clock);
    }
}
