//! A steady trickle of events at almost no cost.

use std::hint::black_box;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

/// Takes COUNT page faults, one every 10 ms
#[derive(clap::Args)]
pub struct Pulse {
    count: usize,
}

impl Pulse {
    pub fn run(&self) -> Result<()> {
        for _ in 0..self.count {
            fault();
            sleep(Duration::from_millis(10));
        }
        Ok(())
    }
}

/// Takes a page fault.
pub fn fault() {
    // So large that the allocator maps it afresh, and takes a fault to note its size.
    drop(black_box(Vec::<u8>::with_capacity(64 << 20)));
}
