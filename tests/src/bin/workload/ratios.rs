//! Two functions with different, exact ratios of system calls to page faults.

use std::hint::black_box;

use anyhow::Result;
use rustix::process::getppid;

/// Takes COUNT page faults in `two_calls_a_fault`, then as many in `nine_calls_a_fault`. After
/// each, they call `getppid` as often as their names say
#[derive(clap::Args)]
pub struct Ratios {
    count: usize,
}

impl Ratios {
    pub fn run(&self) -> Result<()> {
        rustix::thread::disable_transparent_huge_pages(true)?;
        let page = rustix::param::page_size();
        let mut untouched = vec![0_u8; 2 * self.count * page];
        let (first, second) = untouched.split_at_mut(self.count * page);
        two_calls_a_fault(first, page);
        nine_calls_a_fault(second, page);
        black_box(untouched);
        Ok(())
    }
}

/// Must be inlined, so that the faults are its caller's.
#[inline(always)]
fn fault_and_call(memory: &mut [u8], page: usize, calls: usize) {
    for bytes in memory.chunks_exact_mut(page) {
        bytes[0] = 1;
        for _ in 0..calls {
            black_box(getppid());
        }
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
fn two_calls_a_fault(memory: &mut [u8], page: usize) {
    fault_and_call(memory, page, 2);
}

#[unsafe(no_mangle)]
#[inline(never)]
fn nine_calls_a_fault(memory: &mut [u8], page: usize) {
    fault_and_call(memory, page, 9);
}
