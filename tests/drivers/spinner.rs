//! A process for samples to land on.

use std::time::Duration;
use std::{fs, thread};

use pmu_tests::{Run, Running, Signal, wait_until, workload};
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_setaffinity};

/// A process with busy threads. It runs only on demand, since it slows all other CPUs.
pub struct Spinner(Running);

impl Spinner {
    /// Has a thread on each of `cpus`. Its main thread, which only waits, is on CPU 0.
    pub fn stopped(cpus: &[u32]) -> Self {
        let list = Vec::from_iter(cpus.iter().map(u32::to_string)).join(",");
        let threads = cpus.len();
        let words = format!("spin 600000 --rounds 1 --threads {threads} --cpu {list}");
        let process = workload(&words).start();
        wait_until("the threads to reach their CPUs", || {
            let tasks = fs::read_dir(format!("/proc/{}/task", process.pid())).unwrap();
            let status =
                |task: fs::DirEntry| fs::read_to_string(task.path().join("status")).unwrap();
            let statuses: String = tasks.flatten().map(status).collect();
            (cpus.iter()).all(|cpu| statuses.contains(&format!("Cpus_allowed_list:\t{cpu}\n")))
        });
        let mut first = CpuSet::new();
        first.set(0);
        sched_setaffinity(Pid::from_raw(process.pid() as i32), &first).unwrap();
        process.signal(Signal::STOP);
        Self(process)
    }

    pub fn pid(&self) -> u32 {
        self.0.pid()
    }

    /// While it runs, the guest's clock counts its instructions, so this is a known amount of work.
    pub fn run_for(&self, time: Duration) {
        self.0.signal(Signal::CONT);
        thread::sleep(time);
        self.0.signal(Signal::STOP);
    }
}
