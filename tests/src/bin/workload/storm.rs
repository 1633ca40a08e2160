//! Page faults as fast as a core can take them, from many different stacks.

use std::hint::black_box;

use anyhow::Result;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous};
use rustix::time::{ClockId, clock_gettime};

/// The faults of one burst.
pub const PAGES: usize = 250;
/// Each level picks one of two functions, so there are 2^DEPTH stacks.
const DEPTH: u32 = 8;

/// Takes COUNT page faults, and prints the nanoseconds of CPU time that they took
#[derive(clap::Args)]
pub struct Storm {
    count: usize,
}

impl Storm {
    pub fn run(&self) -> Result<()> {
        let mut bursts = Bursts::new()?;
        let start = cpu_time();
        for _ in 0..self.count / PAGES {
            bursts.take()?;
        }
        println!("{}", cpu_time() - start);
        Ok(())
    }
}

/// Memory that faults again and again.
pub struct Bursts {
    memory: &'static mut [u8],
    path: usize,
}

impl Bursts {
    pub fn new() -> Result<Self> {
        let len = PAGES * rustix::param::page_size();
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a fresh mapping, of which this slice is the only user.
        let memory = unsafe {
            std::slice::from_raw_parts_mut(
                mmap_anonymous(std::ptr::null_mut(), len, access, MapFlags::PRIVATE)?.cast(),
                len,
            )
        };
        Ok(Self { memory, path: 0 })
    }

    pub fn take(&mut self) -> Result<()> {
        left(self.memory, self.path, DEPTH);
        self.path += 1;
        let (start, len) = (self.memory.as_mut_ptr().cast(), self.memory.len());
        // SAFETY: this only turns the slice's bytes back into zeros.
        Ok(unsafe { madvise(start, len, Advice::LinuxDontNeed) }?)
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
