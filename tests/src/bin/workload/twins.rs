//! What a profiler adds to a page fault, on a machine whose speed drifts by more than that.
//!
//! Processes take turns on one CPU at the same short burst of faults. One of them is not watched.

use std::ffi::OsString;
use std::io::{Read as _, Write as _};
use std::os::fd::{AsFd as _, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use anyhow::{Context as _, Result, ensure};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::storm::{Bursts, PAGES, cpu_time};

/// Takes COUNT faults beside the `workload twin` of each command, and prints the ns that a fault cost more there
#[derive(clap::Args)]
pub struct Unwatched {
    count: usize,
    /// Separated by `+`
    #[arg(required = true, trailing_var_arg = true)]
    commands: Vec<OsString>,
}

/// The other half of `workload beside`
#[derive(clap::Args)]
pub struct Twin;

impl Unwatched {
    pub fn run(&self) -> Result<()> {
        let commands = self.commands.split(|word| word == "+");
        let mut rivals: Vec<_> = commands.map(Rival::start).collect::<Result<_>>()?;
        let mut bursts = on_first_cpu()?;
        let (turns, mut own) = (self.count / PAGES, 0);
        for _ in 0..turns {
            rivals.iter_mut().try_for_each(Rival::give_turn)?;
            own += timed(&mut bursts)?;
        }
        for mut rival in rivals {
            drop(rival.twin);
            ensure!(rival.profiler.wait()?.success(), "a command failed");
            println!("{}", (rival.used - own) as f64 / (turns * PAGES) as f64);
        }
        Ok(())
    }
}

/// A profiler, and the twin that it watches.
struct Rival {
    profiler: Child,
    twin: UnixStream,
    /// Nanoseconds of the twin's bursts.
    used: i64,
}

impl Rival {
    fn start(command: &[OsString]) -> Result<Self> {
        let (twin, theirs) = UnixStream::pair()?;
        let (program, words) = command.split_first().context("no command")?;
        let mut profiler = Command::new(program);
        let profiler = profiler.args(words).stdin(OwnedFd::from(theirs)).spawn()?;
        Ok(Self {
            profiler,
            twin,
            used: 0,
        })
    }

    fn give_turn(&mut self) -> Result<()> {
        let mut used = [0; size_of::<i64>()];
        self.twin.write_all(&[0])?;
        self.twin.read_exact(&mut used)?;
        self.used += i64::from_ne_bytes(used);
        Ok(())
    }
}

impl Twin {
    pub fn run(&self) -> Result<()> {
        let mut twin = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        let mut bursts = on_first_cpu()?;
        while twin.read(&mut [0])? == 1 {
            twin.write_all(&timed(&mut bursts)?.to_ne_bytes())?;
        }
        Ok(())
    }
}

fn on_first_cpu() -> Result<Bursts> {
    let mut first = CpuSet::new();
    first.set(0);
    sched_setaffinity(None, &first)?;
    Bursts::new()
}

fn timed(bursts: &mut Bursts) -> Result<i64> {
    let start = cpu_time();
    bursts.take()?;
    Ok(cpu_time() - start)
}
