//! Running pmu from the checkout.

use std::ffi::OsString;
use std::os::unix::process::CommandExt as _;
use std::process::{Command, ExitCode};

use anyhow::{Context as _, Result};
use rustix::process::{getgid, getuid};

use crate::programs;
use crate::shell::{as_root, assignment, command, find_program, is_root, path_with};

/// The subcommands that open events.
const PRIVILEGED: [&str; 6] = ["record", "stream", "top", "stat", "serve", "doctor"];

/// Debian's kernels ask for `sys_admin` at their default `perf_event_paranoid` of 3.
const CAPABILITIES: &str =
    "+bpf,+perfmon,+sys_admin,+sys_ptrace,+dac_read_search,+syslog,+sys_nice,+ipc_lock";

/// Build pmu and run it, through sudo if it opens events
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask run -- record -g -- make")]
pub struct Args {
    /// Optimise it in full, as `cargo install` does, which takes twice as long
    #[arg(long)]
    release: bool,
    /// pmu's arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let pmu = if self.release {
            programs::release()?
        } else {
            programs::quick()?
        };
        let opens_events = self
            .arguments
            .first()
            .is_some_and(|first| PRIVILEGED.iter().any(|name| first == name));
        let mut command = if opens_events && !is_root() && find_program("sudo").is_some() {
            let mut command = with_capabilities()?;
            command.arg(pmu);
            command
        } else {
            command(pmu, "")
        };
        Err(command.args(self.arguments).exec()).context("cannot start pmu")
    }
}

/// Gains rights but stays the calling user, who then owns the recording.
fn with_capabilities() -> Result<Command> {
    let mut command = as_root("setpriv", "--init-groups");
    command
        .arg(format!("--reuid={}", getuid().as_raw()))
        .arg(format!("--regid={}", getgid().as_raw()))
        .args(["--inh-caps", CAPABILITIES, "--ambient-caps", CAPABILITIES])
        .arg("env")
        .arg(assignment("PATH", path_with([])?));
    Ok(command)
}
