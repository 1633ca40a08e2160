//! CPU time in one function.

use std::arch::asm;
use std::time::Duration;

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};

use crate::workers::Workers;

/// Each worker uses MILLISECONDS of CPU time, nearly all in `spin_here`, called from `spin_for`
#[derive(clap::Args)]
pub struct Spin {
    milliseconds: u64,
    #[command(flatten)]
    workers: Workers,
}

impl Spin {
    pub fn run(&self) -> Result<()> {
        let work = |milliseconds| spin_for(Duration::from_millis(milliseconds));
        self.workers.run(self.milliseconds, &work)
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
fn spin_for(time: Duration) -> Result<()> {
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime));
    let end = used()? + time;
    while used()? < end {
        spin_here(200_000);
    }
    Ok(())
}

/// Counts down. In assembly, so that an unoptimised build calls nothing.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn spin_here(turns: u64) {
    // SAFETY: the loop changes one register and the flags.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("2: dec {0}", "jnz 2b", inout(reg) turns => _);
        #[cfg(target_arch = "aarch64")]
        asm!("2: subs {0}, {0}, 1", "b.ne 2b", inout(reg) turns => _);
    }
}
