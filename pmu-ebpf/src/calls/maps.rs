//! The maps of calls. Userspace sets the number of entries of each.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::btf_maps::{Array, HashMap, RingBuf};
use aya_ebpf::helpers::generated::{bpf_map_delete_elem, bpf_map_update_elem};
use aya_ebpf::macros::btf_map;
use pmu_common::calls::{CallControl, CallTotals, LANES, SITES_PER_TRACEPOINT, Site, StateKey};

use crate::kernel::Task;
use crate::maps::{MMAPABLE, handle, shared};

const ON_DEMAND: usize = BPF_F_NO_PREALLOC as usize;
/// The words of a clock, and of a frame.
pub const STATE_WORDS: usize = 2 * LANES + 7;

#[btf_map]
static CALL_CONTROL: Array<words!(CallControl), 1, MMAPABLE> = Array::new();
#[btf_map]
static CALL_SITES: Array<words!(Site), 1, MMAPABLE> = Array::new();
#[btf_map]
static CALL_TOTALS: Array<words!(CallTotals), 1, MMAPABLE> = Array::new();
/// Clocks, frames and tallies, each kind under keys of its own.
#[btf_map]
static CALL_STATE: HashMap<StateKey, [u64; STATE_WORDS], 1, ON_DEMAND> = HashMap::new();
#[btf_map]
pub static NEW_PROCESSES: RingBuf<u64, 65536> = RingBuf::new();

static EMPTY: [u64; STATE_WORDS] = [0; _];

#[inline(always)]
pub fn control() -> Option<&'static CallControl> {
    shared(&CALL_CONTROL, 0_u32)
}

/// The site at `ip` among those of one tracepoint.
#[inline(always)]
pub fn site(tracepoint: u64, ip: u64) -> Option<&'static Site> {
    let sites = SITES_PER_TRACEPOINT as u64;
    shared(&CALL_SITES, (tracepoint * sites + ip % sites) as u32)
}

#[inline(always)]
pub fn totals(function: u32) -> Option<&'static CallTotals> {
    shared(&CALL_TOTALS, function)
}

/// Whose stack a call is on: a thread's or a goroutine's.
#[derive(Clone, Copy)]
pub struct Owner {
    /// Of its `task_struct` or its `g`.
    pub address: u64,
    /// Of the thread, or of the goroutine's process. Userspace deletes the state when that has ended.
    pub id: u32,
}

impl Owner {
    #[inline(always)]
    pub fn thread(task: Task) -> Self {
        Self {
            address: task.0,
            id: task.id(),
        }
    }

    /// One of the process that `task` belongs to.
    #[inline(always)]
    pub fn goroutine(address: u64, task: Task) -> Self {
        let id = task.leader().id();
        Self { address, id }
    }
}

/// The kinds of state.
#[derive(Clone, Copy)]
#[repr(u16)]
pub enum Kind {
    Clock,
    Frame,
    Tally,
}

/// Names a value of `CALL_STATE`. Userspace knows it as a [`StateKey`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Key {
    pub address: u64,
    pub detail: u64,
    pub id: u32,
    pub kind: Kind,
    pub link: u16,
}

/// A kind of state.
///
/// # Safety
/// It must be made of at most [`STATE_WORDS`] `Word`s.
pub unsafe trait State: 'static {}

impl Key {
    #[inline(always)]
    pub fn new(kind: Kind, owner: Owner, detail: u64) -> Self {
        Self {
            address: owner.address,
            detail,
            id: owner.id,
            kind,
            link: 0,
        }
    }

    #[inline(always)]
    pub fn get<T: State>(self) -> Option<&'static T> {
        const { assert!(size_of::<T>() <= size_of_val(&EMPTY)) };
        shared(&CALL_STATE, self)
    }

    /// Makes the value, of zeros, if there is none.
    #[inline(always)]
    pub fn get_or_create<T: State>(self) -> Option<&'static T> {
        self.get().or_else(|| self.create())
    }

    #[inline(always)]
    pub fn create<T: State>(self) -> Option<&'static T> {
        let (key, value) = ((&raw const self).cast(), EMPTY.as_ptr().cast());
        // SAFETY: the verifier checks that both pointers cover the map's key and value.
        unsafe { bpf_map_update_elem(handle(&CALL_STATE), key, value, BPF_NOEXIST.into()) };
        self.get()
    }

    #[inline(always)]
    pub fn delete(self) {
        // SAFETY: the pointer is to a key.
        unsafe { bpf_map_delete_elem(handle(&CALL_STATE), (&raw const self).cast()) };
    }
}
