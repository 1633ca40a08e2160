//! `exec` from a thread other than the main one, which then takes the process's id.

use std::os::unix::process::{CommandExt as _, parent_id};
use std::process::Command;

use anyhow::{Result, anyhow};

/// Calls getppid COUNT times in a second thread, which then becomes `workload getppid COUNT`
#[derive(clap::Args)]
pub struct Handover {
    count: u64,
}

impl Handover {
    pub fn run(&self) -> Result<()> {
        let mut next = Command::new(std::env::current_exe()?);
        next.args(["getppid", &self.count.to_string()]);
        let count = self.count;
        let failure = std::thread::spawn(move || {
            (0..count).for_each(|_| _ = std::hint::black_box(parent_id()));
            next.exec()
        });
        Err(anyhow!("exec failed: {:?}", failure.join()))
    }
}
