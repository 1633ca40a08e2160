//! Context switches and nothing else.

use anyhow::Result;
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

use super::storm::cpu_time;

/// Passes one CPU between two threads COUNT times, and prints the nanoseconds of CPU time
#[derive(clap::Args)]
pub struct Switches {
    count: usize,
}

impl Switches {
    pub fn run(&self) -> Result<()> {
        let mut here = CpuSet::new();
        here.set(sched_getcpu());
        sched_setaffinity(None, &here)?;
        let (there, back) = (rustix::pipe::pipe()?, rustix::pipe::pipe()?);
        let relay = |from, to| {
            (0..self.count / 2).try_for_each(|_| {
                rustix::io::read(from, &mut [0])
                    .and_then(|_| rustix::io::write(to, &[0]))
                    .map(drop)
            })
        };
        let start = cpu_time();
        rustix::io::write(&there.1, &[0])?;
        std::thread::scope(|scope| {
            scope.spawn(|| relay(&there.0, &back.1));
            relay(&back.0, &there.1)
        })?;
        println!("{}", cpu_time() - start);
        Ok(())
    }
}
