//! Spreading a workload over processes, threads and CPUs.

use std::fs::File;
use std::io::{self, Write as _};
use std::path::PathBuf;
use std::{process, thread};

use anyhow::{Result, ensure};
use rustix::process::{WaitOptions, wait};
use rustix::thread::{CpuSet, gettid, sched_setaffinity, sched_yield};

/// Who does the work, and where. Each worker does the whole amount.
#[derive(clap::Args)]
pub struct Workers {
    /// Fork this many processes to do the work, and only wait for them
    #[arg(long)]
    processes: Option<u64>,
    /// In each process, start this many threads to do the work
    #[arg(long)]
    threads: Option<u64>,
    /// Each worker does this much more than the one before
    #[arg(long, default_value_t = 0)]
    step: u64,
    /// Run on this CPU; given a list, each worker moves to the next one every round
    #[arg(long, alias = "migrate", value_delimiter = ',')]
    cpu: Vec<usize>,
    /// Split the work into rounds, and yield the CPU between them
    #[arg(long, default_value_t = 20)]
    rounds: u64,
    /// Print `ready`, then wait for a line or the end of standard input before starting workers
    #[arg(long)]
    wait: bool,
    /// Append a JSON line for each worker to this file: pid, tid and count
    #[arg(long)]
    report: Option<PathBuf>,
}

/// Does so many units of work.
type Work<'a> = &'a (dyn Fn(u64) -> Result<()> + Sync);

impl Workers {
    /// Has every worker do `amount` units, and waits for them all.
    pub fn run(&self, amount: u64, work: Work<'_>) -> Result<()> {
        if self.wait {
            eprintln!("ready");
            io::stdin().read_line(&mut String::new())?;
        }
        let Some(processes) = self.processes else {
            return self.process(0, amount, work);
        };
        for index in 0..processes {
            // SAFETY: the process has one thread, so the child may do anything.
            match unsafe { libc::fork() } {
                -1 => return Err(io::Error::last_os_error().into()),
                0 => return self.process(index, amount, work),
                _ => {}
            }
        }
        for _ in 0..processes {
            let status = wait(WaitOptions::empty())?.and_then(|(_, status)| status.exit_status());
            ensure!(status == Some(0), "a worker failed");
        }
        Ok(())
    }

    fn process(&self, index: u64, amount: u64, work: Work<'_>) -> Result<()> {
        let Some(threads) = self.threads else {
            return self.worker(index, amount, work);
        };
        thread::scope(|scope| {
            let start = |n| scope.spawn(move || self.worker(index * threads + n, amount, work));
            let started: Vec<_> = (0..threads).map(start).collect();
            let mut ended = started.into_iter().map(|thread| thread.join());
            ended.try_for_each(|result| result.expect("a worker panicked"))
        })
    }

    fn worker(&self, index: u64, amount: u64, work: Work<'_>) -> Result<()> {
        let count = amount + index * self.step;
        let rounds = self.rounds.clamp(1, count.max(1));
        let mut cpus = self.cpu.iter().cycle().skip(index as usize);
        for round in 0..rounds {
            if let Some(&cpu) = cpus.next() {
                pin(cpu)?;
            }
            work(count / rounds + u64::from(round < count % rounds))?;
            sched_yield();
        }
        if let Some(path) = &self.report {
            let (pid, tid) = (process::id(), gettid().as_raw_pid());
            let line = serde_json::json!({"pid": pid, "tid": tid, "count": count});
            let mut file = File::options().create(true).append(true).open(path)?;
            file.write_all(format!("{line}\n").as_bytes())?;
        }
        Ok(())
    }
}

/// Moves the calling thread to `cpu` and keeps it there.
pub fn pin(cpu: usize) -> io::Result<()> {
    let mut set = CpuSet::new();
    set.set(cpu);
    Ok(sched_setaffinity(None, &set)?)
}
