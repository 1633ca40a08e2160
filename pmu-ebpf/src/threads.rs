//! Keeps an account for each watched thread, and charges it at context switches.

use aya_ebpf::helpers::generated::{bpf_map_delete_elem, bpf_map_update_elem};
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::warn;
use pmu_common::maps::LOCAL_KEY;
use pmu_common::schedule::{Account, ThreadKey};

use crate::counters::CpuCounters;
use crate::kernel::{Task, current_ids};
use crate::maps::{ACCOUNTS, ThisCpu, account, handle};

/// The state in which a thread leaves a CPU for the last time.
const TASK_DEAD: u32 = 0x80;
/// Every CPU's idle thread has id 0, so each gets a key above all ids.
const IDLE_KEY: u32 = 1 << 31;

static EMPTY: [u64; size_of::<Account>() / 8] = [0; _];

#[inline(always)]
pub fn key(global_id: u32, cpu: ThisCpu) -> ThreadKey {
    ThreadKey(if global_id == 0 {
        IDLE_KEY | cpu.number
    } else {
        global_id
    })
}

#[inline(always)]
fn store<T>(key: u32, value: &T) -> Option<&'static Account> {
    // SAFETY: the verifier checks that both pointers cover the map's key and value.
    unsafe {
        bpf_map_update_elem(
            handle(&ACCOUNTS),
            (&raw const key).cast(),
            core::ptr::from_ref(value).cast(),
            0,
        )
    };
    account(key)
}

/// Says whether there was such an account.
#[inline(always)]
fn close(key: u32) -> bool {
    // SAFETY: the pointer is to a key.
    unsafe { bpf_map_delete_elem(handle(&ACCOUNTS), (&raw const key).cast()) == 0 }
}

#[inline(always)]
pub fn account_or_new(key: ThreadKey) -> Option<&'static Account> {
    account(key.0).or_else(|| store(key.0, &EMPTY))
}

/// The account of a thread, if it is watched.
#[inline(always)]
pub fn watched(key: ThreadKey, task: impl FnOnce() -> Task) -> Option<&'static Account> {
    account(key.0).or_else(|| {
        let wanted = config!(watch_everyone) != 0
            || config!(pid_namespace) != 0 && close(LOCAL_KEY | task().local_id());
        if wanted { store(key.0, &EMPTY) } else { None }
    })
}

/// Charges the running thread, and passes the CPU to `to`.
#[inline(always)]
pub fn pass_cpu(cpu: ThisCpu, from: ThreadKey, to: ThreadKey, task: Task) -> Option<()> {
    let counters = CpuCounters::of(cpu)?;
    let leaving = watched(from, Task::current);
    let is_watched = watched(to, || task).is_some();
    cpu.slot.ledger.switch(&counters, leaving, to, is_watched);
    Some(())
}

/// Its arguments are whether it preempts, the two threads, and the state of the one that leaves.
#[raw_tracepoint]
pub fn sched_switch(context: RawTracePointContext) -> u32 {
    let Some(cpu) = ThisCpu::get() else { return 0 };
    let (from, to) = (key(current_ids().0, cpu), Task(context.arg(2)));
    pass_cpu(cpu, from, key(to.global_id(), cpu), to);
    if context.arg::<u32>(3) & TASK_DEAD != 0 {
        close(from.0);
    }
    0
}

/// Its arguments are the parent, which is running, and the child.
#[raw_tracepoint]
pub fn sched_process_fork(context: RawTracePointContext) -> u32 {
    let child = Task(context.arg(1)).global_id();
    let inherits = config!(watch_children) != 0
        && watched(ThreadKey(current_ids().0), Task::current).is_some();
    if !inherits {
        close(child);
    } else if store(child, &EMPTY).is_none() {
        warn!(
            &context,
            "no room for another thread's account: its first counters are absent, and IBS may miss it"
        );
    }
    0
}

/// A thread that calls `exec` takes its process's id. The second argument is the id that it had.
#[raw_tracepoint]
pub fn sched_process_exec(context: RawTracePointContext) -> u32 {
    let (old, new) = (context.arg::<u32>(1), current_ids().0);
    if old != new
        && let (Some(cpu), Some(account)) = (ThisCpu::get(), account(old))
    {
        pass_cpu(cpu, ThreadKey(old), ThreadKey(old), Task::current());
        store(new, account);
        pass_cpu(cpu, ThreadKey(new), ThreadKey(new), Task::current());
        close(old);
    }
    0
}
