//! Deep stacks, through a large frame, the C library, the vDSO and a signal handler.
//!
//! `deep MILLISECONDS FRAMES [signal]` sorts with `qsort` for that much CPU time, below that many
//! frames of `descend` and one of 40 KiB, and prints the nanoseconds that a sort took. With `signal`,
//! `raise_signal` has `fault_in_handler` take one page fault after a sort, once in 5 ms at most.
//!
//! It is no part of `workload`, which has frame pointers, and a table that takes seconds to emulate.
#![expect(unsafe_code, reason = "it makes raw calls and touches raw memory")]

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::{Duration, Instant};

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous};
use rustix::time::{ClockId, clock_gettime};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const LARGE_FRAME_BYTES: usize = 40 << 10;

static PAGE: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

struct Deep {
    milliseconds: u64,
    frames: u32,
    signal: bool,
}

fn main() -> Result<()> {
    let mut words = std::env::args().skip(1);
    let mut next = || {
        words
            .next()
            .ok_or("usage: deep MILLISECONDS FRAMES [signal]")
    };
    let deep = Deep {
        milliseconds: next()?.parse()?,
        frames: next()?.parse()?,
        signal: next().is_ok(),
    };
    deep.run()
}

impl Deep {
    fn run(&self) -> Result<()> {
        let handler = fault_in_handler as extern "C" fn(c_int);
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new, and the handler touches nothing else.
        unsafe {
            let page = mmap_anonymous(null_mut(), 1, protection, MapFlags::PRIVATE)?;
            PAGE.store(page, Ordering::Relaxed);
            libc::signal(libc::SIGUSR1, handler as libc::sighandler_t);
        }
        under_large_frame(self)
    }

    fn sort(&self) -> Result<()> {
        let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime));
        let (end, start) = (
            used()? + Duration::from_millis(self.milliseconds),
            Instant::now(),
        );
        let (mut sorts, mut next_signal) = (0, Duration::ZERO);
        while used()? < end {
            let mut rows: Vec<u32> = (0..2000_u32)
                .map(|row| row.wrapping_mul(0x9e37_79b9))
                .collect();
            // SAFETY: the pointer, the length and the size are those of `rows`.
            unsafe { libc::qsort(rows.as_mut_ptr().cast(), rows.len(), 4, Some(compare)) };
            if self.signal && used()? >= next_signal {
                next_signal = used()? + Duration::from_millis(5);
                raise_signal()?;
            }
            sorts += 1;
        }
        println!("{}", start.elapsed().as_nanos() / sorts.max(1));
        Ok(())
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
fn under_large_frame(deep: &Deep) -> Result<()> {
    let mut room = [1_u8; LARGE_FRAME_BYTES];
    black_box(&mut room);
    black_box(descend(deep, deep.frames))
}

#[unsafe(no_mangle)]
#[inline(never)]
fn descend(deep: &Deep, frames: u32) -> Result<()> {
    black_box(match frames {
        0 | 1 => deep.sort(),
        _ => descend(deep, frames - 1),
    })
}

extern "C" fn compare(one: *const c_void, other: *const c_void) -> c_int {
    // SAFETY: `qsort` passes two of the rows.
    unsafe { (*one.cast::<u32>()).cmp(&*other.cast()) as c_int }
}

#[unsafe(no_mangle)]
#[inline(never)]
fn raise_signal() -> Result<()> {
    // SAFETY: only the handler uses the page, and it only writes.
    unsafe {
        madvise(PAGE.load(Ordering::Relaxed), 1, Advice::LinuxDontNeed)?;
        libc::raise(libc::SIGUSR1);
    }
    Ok(())
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn fault_in_handler(_: c_int) {
    // SAFETY: the page is mapped before the handler is set.
    unsafe { *PAGE.load(Ordering::Relaxed).cast::<u8>() = 1 };
}
