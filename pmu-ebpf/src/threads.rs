//! Keeps an account for each watched thread, and charges it at context switches.
//!
//! An account's key is the address of its task, which `exec` does not change. Userspace knows only
//! ids, so it leaves a request under the thread's id, which the thread then claims.

use aya_ebpf::helpers::generated::{bpf_map_delete_elem, bpf_map_update_elem};
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::warn;
use pmu_common::schedule::{Account, Thread, ThreadKey};

use crate::counters::CpuCounters;
use crate::kernel::Task;
use crate::maps::{ACCOUNTS, ThisCpu, account, handle};

/// The state in which a thread leaves a CPU for the last time.
const TASK_DEAD: u32 = 0x80;

static EMPTY: [u64; size_of::<Account>() / 8] = [0; _];

#[inline(always)]
pub fn open(task: Task) -> Option<&'static Account> {
    // SAFETY: the verifier checks that both pointers cover the map's key and value.
    unsafe {
        bpf_map_update_elem(
            handle(&ACCOUNTS),
            (&raw const task.0).cast(),
            EMPTY.as_ptr().cast(),
            0,
        )
    };
    account(task.0)
}

/// Says whether there was such an entry. Looking first spares most callers the bucket's lock.
#[inline(always)]
fn close(key: u64) -> bool {
    // SAFETY: the pointer is to a key.
    account(key).is_some()
        && unsafe { bpf_map_delete_elem(handle(&ACCOUNTS), (&raw const key).cast()) == 0 }
}

/// The account of a thread, if it is watched.
#[inline(always)]
pub fn watched(task: Task) -> Option<&'static Account> {
    account(task.0).or_else(|| {
        let wanted = config!(watch_everyone) != 0 || close(task.id().into());
        if wanted { open(task) } else { None }
    })
}

/// Charges the running thread, and passes the CPU to `to`.
#[inline(always)]
pub fn pass_cpu(cpu: ThisCpu, to: Task) -> Option<()> {
    let counters = CpuCounters::of(cpu)?;
    let thread = |task: Task| Thread {
        key: ThreadKey(task.0),
        account: watched(task),
    };
    cpu.slot
        .ledger
        .switch(&counters, thread(Task::current()), thread(to));
    Some(())
}

/// Its arguments are whether it preempts, the two threads, and the state of the one that leaves.
#[raw_tracepoint]
pub fn sched_switch(context: RawTracePointContext) -> u32 {
    let Some(cpu) = ThisCpu::get() else { return 0 };
    pass_cpu(cpu, Task(context.arg(2)));
    if context.arg::<u32>(3) & TASK_DEAD != 0 {
        close(context.arg(1));
    }
    0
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
            "no room for another thread's account: its first counters are absent, and IBS may miss it"
        );
    }
    0
}
