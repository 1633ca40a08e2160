//! Keeps counts for each watched thread, and adds to them at context switches.
//!
//! Their key is the address of the task, which `exec` does not change. Userspace knows only
//! ids, so it leaves a request under the thread's id, which the thread then claims.

use aya_ebpf::helpers::generated::{bpf_map_delete_elem, bpf_map_update_elem};
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::warn;
use pmu_common::accounting::{Thread, ThreadCounts, ThreadKey, WatchEpoch};
use pmu_common::maps::FROM_EXEC;

use crate::counters::CpuCounters;
use crate::kernel::{Task, now};
use crate::maps::{THREADS, ThisCpu, control, handle, thread_counts};

/// The state in which a thread leaves a CPU for the last time.
const TASK_DEAD: u32 = 0x80;

static EMPTY: [u64; size_of::<ThreadCounts>() / 8] = [0; _];

#[inline(always)]
pub fn open(task: Task) -> Option<&'static ThreadCounts> {
    // SAFETY: the verifier checks that both pointers cover the map's key and value.
    unsafe {
        bpf_map_update_elem(
            handle(&THREADS),
            (&raw const task.0).cast(),
            EMPTY.as_ptr().cast(),
            0,
        )
    };
    control()?.watch_epoch.set(now());
    thread_counts(task.0)
}

/// Says whether there was such an entry. Looking first spares most callers the bucket's lock.
#[inline(always)]
fn close(key: u64) -> bool {
    // SAFETY: the pointer is to a key.
    thread_counts(key).is_some()
        && unsafe { bpf_map_delete_elem(handle(&THREADS), (&raw const key).cast()) == 0 }
}

/// The counts of a thread, if it is watched.
#[inline(always)]
pub fn watched(task: Task) -> Option<&'static ThreadCounts> {
    thread_counts(task.0).or_else(|| {
        let wanted = config!(watch_everyone) != 0 || close(task.id().into());
        if wanted { open(task) } else { None }
    })
}

/// Charges the running thread `from`, and passes the CPU to `to`.
#[inline(always)]
pub fn switch(cpu: ThisCpu, from: Task, to: Task) -> Option<()> {
    let counters = CpuCounters::of(cpu)?;
    let epoch = WatchEpoch(control()?.watch_epoch.get());
    let thread = |task: Task| Thread {
        key: ThreadKey(task.0),
        counts: (cpu.slot.unwatched).find(ThreadKey(task.0), epoch, || watched(task)),
    };
    cpu.slot
        .accounting
        .switch(&counters, thread(from), thread(to));
    Some(())
}

/// Its arguments are whether it preempts, the two threads, and the state of the one that leaves.
#[raw_tracepoint]
pub fn sched_switch(context: RawTracePointContext) -> u32 {
    let Some(cpu) = ThisCpu::get() else { return 0 };
    switch(cpu, Task(context.arg(1)), Task(context.arg(2)));
    if context.arg::<u32>(3) & TASK_DEAD != 0 {
        close(context.arg(1));
    }
    0
}

/// `exec` renames a thread right after it has enabled its events. A command is watched from then on.
#[raw_tracepoint]
pub fn task_rename(_: RawTracePointContext) -> u32 {
    let task = Task::current();
    let key = FROM_EXEC | u64::from(task.id());
    if let Some(request) = thread_counts(key) {
        // Changing the map takes long, so the counters are read first.
        charge_from_now(task, request);
        close(key);
        open(task);
    }
    0
}

/// Charges the running thread from now on, as if the CPU had just been passed to it.
#[inline(always)]
fn charge_from_now(task: Task, counts: &ThreadCounts) -> Option<()> {
    let (key, counts) = (ThreadKey(task.0), Some(counts));
    let cpu = ThisCpu::get()?;
    let before = Thread { key, counts: None };
    cpu.slot
        .accounting
        .switch(&CpuCounters::of(cpu)?, before, Thread { key, counts });
    Some(())
}

/// Its arguments are the parent, which is running, and the child.
#[raw_tracepoint]
pub fn sched_process_fork(context: RawTracePointContext) -> u32 {
    let child = Task(context.arg(1));
    let inherits = config!(watch_children) != 0 && watched(Task::current()).is_some();
    // What a dead thread left under this id or address is not the child's.
    close(child.id().into());
    if !inherits {
        close(child.0);
    } else if open(child).is_none() {
        warn!(
            &context,
            "no room for another thread's counts: its first counters are absent, and IBS may miss it"
        );
    }
    0
}
