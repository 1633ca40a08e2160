//! The self-test's workloads. Each does the same set-up however many rounds it is given, so the
//! difference between two runs is the work of the rounds alone.

use std::hint::black_box;

use memmap2::{Advice, MmapMut};

use crate::error::{During, Result};
use crate::sys::{CACHE_LINE, counted_loop};

/// Larger than the share of any last-level cache that one core can use.
const LINES: usize = 1 << 23;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Workload {
    /// Takes one page fault in each round.
    Faults,
    /// Retires two instructions, one of them a branch, in each round.
    Loop,
    /// Reads one line that is in no cache in each round.
    Misses,
}

impl Workload {
    pub fn run(self, rounds: u32) -> Result<()> {
        let map = |bytes| MmapMut::map_anon(bytes).during("map the workload's memory");
        match self {
            Self::Faults => {
                let page = rustix::param::page_size();
                let mut memory = map((rounds as usize + 1) * page)?;
                // This fails only on a kernel without huge pages.
                let _ = memory.advise(Advice::NoHugePage);
                memory
                    .iter_mut()
                    .step_by(page)
                    .for_each(|byte| *black_box(byte) = 1);
            }
            Self::Loop => counted_loop(rounds.into()),
            Self::Misses => {
                let mut memory = map(LINES * CACHE_LINE)?;
                let _ = memory.advise(Advice::HugePage);
                memory.fill(1);
                // This generator visits every line once, in an order that no prefetcher follows.
                (0..rounds).fold(0, |line: usize, _| {
                    let one = usize::from(black_box(&memory)[line * CACHE_LINE]);
                    (line * 1_664_525 + one) % LINES
                });
            }
        }
        Ok(())
    }
}
