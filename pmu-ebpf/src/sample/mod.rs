//! Turns an overflow into a record in this CPU's ring.

mod context;
mod draft;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_current_task_under_cgroup;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use pmu_common::maps::{Duties, MAX_SAMPLERS};
use pmu_common::ring::{Access, IbsPayload, SampleHead, UncoreValue};
use pmu_common::schedule::{MAX_COUNTERS, Missing, Place, ThreadKey};

use crate::counters::CpuCounters;
use crate::kernel::{Task, current_ids, now};
use crate::maps::{CGROUP, ThisCpu, handle, station};
use crate::threads;
use context::{Overflow, Stack};
use draft::Draft;

/// The position of `IbsOpData3` among the op registers.
const IBS_OP_DATA3: usize = 4;

macro_rules! samplers {
    ($($name:ident $index:literal)+) => {$(
        /// Returns 0, so that the kernel writes no sample of its own.
        #[perf_event]
        pub fn $name(context: PerfEventContext) -> u32 {
            sample(Overflow(context.as_ptr()), $index);
            0
        }
    )+};
}

samplers! {
    sample_0 0 sample_1 1 sample_2 2 sample_3 3 sample_4 4 sample_5 5 sample_6 6 sample_7 7
    sample_8 8 sample_9 9 sample_10 10 sample_11 11 sample_12 12 sample_13 13 sample_14 14
    sample_15 15 sample_16 16 sample_17 17 sample_18 18 sample_19 19 sample_20 20 sample_21 21
    sample_22 22 sample_23 23 sample_24 24 sample_25 25 sample_26 26 sample_27 27 sample_28 28
    sample_29 29 sample_30 30 sample_31 31
}

#[inline(never)]
fn sample(overflow: Overflow, sampler: usize) -> Option<()> {
    let sampler = sampler % MAX_SAMPLERS;
    let duties = Duties::from_bits_retain(config!(duties[sampler]));
    let cpu = ThisCpu::get()?;
    cpu.slot.runs[sampler].add(1);
    if duties.contains(Duties::COUNT_THROTTLES) && overflow.throttles() {
        cpu.slot.throttles[sampler].add(1);
    }

    let ip = overflow.ip();
    // The address decides, because a precise sample's other registers come from a later moment.
    let in_kernel = ip.cast_signed() < 0;
    is_wanted(duties, in_kernel).then_some(())?;

    let mut draft = Draft::begin(cpu)?;
    let head: &mut SampleHead = draft.push(size_of::<SampleHead>())?;
    let deltas = draft.push(config!(counters) as usize * size_of::<u64>())?;
    for (counter, number) in (0..).zip(&cpu.slot.stations) {
        if counter >= config!(uncore) {
            break;
        }
        *draft.push(size_of::<UncoreValue>())? = uncore_value(number.get());
    }
    if !add_memory(&mut draft, overflow, duties)? {
        cpu.slot.filtered.add(1);
        return None;
    }

    let (tid, pid) = current_ids();
    *head = SampleHead {
        time: now(),
        ip,
        period: overflow.period(),
        tid,
        pid,
        sampler: sampler as u16,
        ..SampleHead::default()
    };
    if config!(counters) != 0 {
        let place = if duties.contains(Duties::IN_SWITCH) {
            Place::Switch
        } else if in_kernel {
            Place::Kernel
        } else {
            Place::User
        };
        head.missing = read_counters(cpu, place, deltas)
            .unwrap_or(Missing::UNWATCHED)
            .0;
    }
    if config!(pid_namespace) != 0 {
        head.tid = Task::current().id();
        head.pid = Task::current().leader().id();
    }
    if in_kernel && duties.contains(Duties::KERNEL_STACK) {
        head.kernel_frames = draft.push_frames(overflow, Stack::Kernel)?;
    }
    if duties.contains(Duties::USER_STACK) {
        head.user_frames = draft.push_frames(overflow, Stack::User)?;
    }
    if duties.contains(Duties::USER_STATE) {
        draft.push_user_state()?;
    }
    draft.send(cpu)
}

/// Does what the kernel would have done, had the PMU allowed it.
#[inline(always)]
fn is_wanted(duties: Duties, in_kernel: bool) -> bool {
    // SAFETY: the map is a cgroup array.
    let in_cgroup = || unsafe { bpf_current_task_under_cgroup(handle(&CGROUP), 0) } == 1;
    !duties.contains(if in_kernel {
        Duties::DROP_KERNEL
    } else {
        Duties::DROP_USER
    }) && (!duties.contains(Duties::DROP_UNWATCHED) || threads::watched(Task::current()).is_some())
        && (!duties.contains(Duties::DROP_OTHER_CGROUPS) || in_cgroup())
}

#[inline(always)]
fn uncore_value(number: u64) -> UncoreValue {
    match station(number).and_then(|station| station.latest()) {
        Some(snapshot) => UncoreValue {
            station: number,
            total: snapshot.total,
            time: snapshot.time,
        },
        None => UncoreValue::default(),
    }
}

/// Adds what is known about the access, and says whether the memory filter keeps it.
#[inline(always)]
fn add_memory(draft: &mut Draft, overflow: Overflow, duties: Duties) -> Option<bool> {
    let mut keep = true;
    if duties.contains(Duties::ACCESS) {
        let access: &mut Access = draft.push(size_of::<Access>())?;
        overflow.access(access);
        if duties.contains(Duties::FILTER_ACCESS) {
            keep = config!(filter).keeps(access.data_src, (access.weight as u32).into());
        }
    }
    if duties.contains(Duties::IBS) {
        let payload: &mut IbsPayload = draft.push(size_of::<IbsPayload>())?;
        overflow.ibs(payload);
        if duties.contains(Duties::FILTER_IBS_OP) {
            keep = config!(filter).keeps_ibs_op(payload.registers[IBS_OP_DATA3]);
        }
    }
    Some(keep)
}

#[inline(always)]
fn read_counters(cpu: ThisCpu, place: Place, deltas: &mut [u64; MAX_COUNTERS]) -> Option<Missing> {
    let task = Task::current();
    let account = threads::watched(task).or_else(|| threads::open(task))?;
    let (counters, ledger) = (CpuCounters::of(cpu)?, &cpu.slot.ledger);
    Some(ledger.sample(&counters, ThreadKey(task.0), account, place, deltas))
}
