//! A machine with more CPUs than this one, as far as a profiler's start and its reader can tell.

use std::ffi::OsString;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use pmu_tests::{Sysfs, private_mounts};

const CPUS: &str = "devices/system/cpu";

/// Runs COMMAND as if there were COUNT CPUs, and prints the milliseconds that it took
#[derive(clap::Args)]
pub struct ManyCpus {
    count: u32,
    /// Fill each BPF ring of this many bytes with made-up samples
    #[arg(long, default_value_t = 0)]
    fill: usize,
    /// The frames in each of them
    #[arg(long, default_value_t = 0)]
    frames: u8,
    /// Fill the rings, but let them look empty
    #[arg(long)]
    withhold: bool,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl ManyCpus {
    pub fn run(&self) -> Result<()> {
        let real = pmu_tests::guest::online_cpus().len();
        let sysfs = Sysfs::bare("", self.count, 2, 1);
        let steps = format!("{CPUS}/hotplug/states");
        if let Ok(text) = std::fs::read_to_string(format!("/sys/{steps}")) {
            sysfs.write(&steps, text);
        }
        private_mounts();
        rustix::mount::mount_bind(sysfs.path().join(CPUS), format!("/sys/{CPUS}"))?;
        let library = std::env::current_exe()?.with_file_name("examples/libmany_cpus.so");
        ensure!(library.exists(), "{} is not built", library.display());

        let (program, words) = self.command.split_first().context("no command")?;
        let mut command = Command::new(program);
        for (name, value) in [
            ("REAL", real),
            ("RING", self.fill),
            ("FRAMES", self.frames.into()),
            ("OFFER", (!self.withhold).into()),
        ] {
            command.env(format!("MANY_CPUS_{name}"), value.to_string());
        }
        let start = Instant::now();
        let status = command.args(words).env("LD_PRELOAD", library).status()?;
        println!("{}", start.elapsed().as_secs_f64() * 1e3);
        ensure!(status.success(), "{status}");
        Ok(())
    }
}
