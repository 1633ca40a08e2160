//! Page faults as fast as a core can take them, from many different stacks.

use std::hint::black_box;

use anyhow::Result;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous};
use rustix::time::{ClockId, clock_gettime};

const PAGES: usize = 250;
/// Each level picks one of two functions, so there are 2^DEPTH stacks.
const DEPTH: u32 = 8;

/// Takes COUNT page faults, and prints the nanoseconds of CPU time that they took
#[derive(clap::Args)]
pub struct Storm {
    count: usize,
}

impl Storm {
    pub fn run(&self) -> Result<()> {
        let page = rustix::param::page_size();
        let (len, access) = (PAGES * page, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a fresh mapping, of which this slice is the only user.
        let memory = unsafe {
            std::slice::from_raw_parts_mut(
                mmap_anonymous(std::ptr::null_mut(), len, access, MapFlags::PRIVATE)?.cast(),
                len,
            )
        };
        let start = cpu_time();
        for path in 0..self.count / PAGES {
            left(memory, path, DEPTH);
            // SAFETY: this only turns the slice's bytes back into zeros.
            unsafe { madvise(memory.as_mut_ptr().cast(), len, Advice::LinuxDontNeed)? };
        }
        println!("{}", cpu_time() - start);
        Ok(())
    }
}

/// Nanoseconds.
pub fn cpu_time() -> i64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

#[inline(never)]
fn left(memory: &mut [u8], path: usize, depth: u32) {
    descend(memory, black_box(path), depth);
}

#[inline(never)]
fn right(memory: &mut [u8], path: usize, depth: u32) {
    descend(memory, path, black_box(depth));
}

#[inline(always)]
fn descend(memory: &mut [u8], path: usize, depth: u32) {
    match (depth, path % 2) {
        (0, _) => {
            let (mut offset, page) = (0, memory.len() / PAGES);
            while offset < memory.len() {
                memory[offset] = 1;
                offset += page;
            }
        }
        (_, 0) => left(memory, path / 2, depth - 1),
        _ => right(memory, path / 2, depth - 1),
    }
}
