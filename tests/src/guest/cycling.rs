//! A CPU that comes and goes, and makes a known number of calls the moment that it is back.

use std::thread;

use rustix::thread::{CpuSet, sched_setaffinity};

use super::set_online;

/// The tracepoint that a [`Burst`] hits. A shell hits it once too, so start none meanwhile.
pub const GETPPID: &str = "syscalls:sys_enter_getppid";

/// When a run of `getppid` calls was made, in nanoseconds of `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug)]
pub struct Burst {
    /// Before the first call.
    pub start: u64,
    /// Before the last.
    pub last: u64,
    /// After the last.
    pub end: u64,
}

/// Makes `calls` calls on `cpu` as soon as it takes tasks, which `arrive` brings about.
pub fn call_on_arrival(cpu: u32, calls: u64, arrive: impl FnOnce()) -> Burst {
    let caller = thread::spawn(move || {
        let mut only = CpuSet::new();
        only.set(cpu as usize);
        while sched_setaffinity(None, &only).is_err() {
            thread::yield_now();
        }
        let now = || crate::now().as_nanos() as u64;
        let start = now();
        let mut last = start;
        for left in (0..calls).rev() {
            if left == 0 {
                last = now();
            }
            std::hint::black_box(std::os::unix::process::parent_id());
        }
        Burst {
            start,
            last,
            end: now(),
        }
    });
    arrive();
    caller.join().expect("the calling thread")
}

/// Makes `calls` calls on `cpu`, which is online.
pub fn call_on(cpu: u32, calls: u64) -> Burst {
    call_on_arrival(cpu, calls, || ())
}

/// Brings the offline `cpu` online, then takes it off and on `cycles` times, with `calls` calls
/// after each arrival: `(cycles + 1) * calls` in all.
pub fn arrive_and_cycle(cpu: u32, cycles: u64, calls: u64) -> Vec<Burst> {
    let burst = |cycle| {
        if cycle > 0 {
            set_online(cpu, false);
        }
        call_on_arrival(cpu, calls, || set_online(cpu, true))
    };
    (0..=cycles).map(burst).collect()
}
