//! An exact number of one system call that nothing else makes.

use anyhow::Result;

use crate::workers::Workers;

/// Each worker calls `getppid` exactly COUNT times, from `call_getppid`
#[derive(clap::Args)]
pub struct Getppid {
    count: u64,
    #[command(flatten)]
    workers: Workers,
}

impl Getppid {
    pub fn run(&self) -> Result<()> {
        self.workers.run(self.count, &|count| {
            call_getppid(count);
            // A page fault after the calls gives a sample that can carry their count.
            crate::pulse::fault();
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
pub fn call_getppid(count: u64) {
    for _ in 0..count {
        std::hint::black_box(std::os::unix::process::parent_id());
    }
}
