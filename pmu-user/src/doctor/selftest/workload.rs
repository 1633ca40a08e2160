//! The self-test's workloads. Each does the same set-up however many rounds it is given, so the
//! difference between two runs is the work of the rounds alone.

use std::hint::black_box;
use std::io::{self, Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use memmap2::{Advice, MmapMut};

use crate::error::{During, Result};
use crate::sys::{CACHE_LINE, counted_loop};

/// Larger than the share of any last-level cache that one core can use.
const LINES: usize = 1 << 23;
/// A run of misses is padded to this, so that what only goes with time is the same in both runs.
const MISSES_LAST: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Workload {
    /// Takes one page fault in each round.
    Faults,
    /// Retires two instructions, one of them a branch, in each round.
    Loop,
    /// Reads one line that is in no cache in each round.
    Misses,
    /// Waits for another thread, and that for it, in each round.
    Switches,
}

impl Workload {
    /// The end of a command line of pmu's that makes it watch this workload.
    pub(super) fn command(self, rounds: u32) -> String {
        let name = self.to_possible_value().unwrap_or_default();
        format!(
            "--keep-root -- pmu doctor --workload {} --rounds {rounds}",
            name.get_name()
        )
    }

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
                let start = Instant::now();
                // This generator visits every line once, in an order that no prefetcher follows.
                (0..rounds).fold(0, |line: usize, _| {
                    let one = usize::from(black_box(&memory)[line * CACHE_LINE]);
                    (line * 1_664_525 + one) % LINES
                });
                while start.elapsed() < MISSES_LAST {
                    counted_loop(100_000);
                }
            }
            Self::Switches => ping_pong(rounds).during("pass a byte between two threads")?,
        }
        Ok(())
    }
}

fn ping_pong(rounds: u32) -> io::Result<()> {
    let ((mut pings, mut ping), (mut pongs, mut pong)) = (io::pipe()?, io::pipe()?);
    let echo = move || {
        while pings
            .read_exact(&mut [0])
            .and_then(|()| pong.write_all(&[0]))
            .is_ok()
        {}
    };
    thread::Builder::new().spawn(echo)?;
    (0..rounds).try_for_each(|_| {
        ping.write_all(&[0])
            .and_then(|()| pongs.read_exact(&mut [0]))
    })
}
