//! What `stat` does before and after each run, uncounted.

use std::ffi::{OsStr, OsString};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::signals::{GRACE, StopSignals, watch_command};
use crate::capture::target::terminate;
use crate::sys;

#[derive(clap::Args)]
pub struct HookArgs {
    /// Run this in a shell before each run, uncounted
    #[arg(long, value_name = "COMMAND")]
    pre: Option<OsString>,
    /// And this after each
    #[arg(long, value_name = "COMMAND")]
    post: Option<OsString>,
    /// Write the page cache to disk before each run
    #[arg(short = 'S', long, hide = true)]
    sync: bool,
}

impl HookArgs {
    pub async fn before(&self, signals: &StopSignals) -> Result<()> {
        run("--pre", self.pre.as_deref(), signals.clone()).await?;
        if self.sync {
            rustix::fs::sync();
        }
        Ok(())
    }

    /// A run that a signal has ended is still cleaned up after.
    pub async fn after(&self, signals: &StopSignals) -> Result<()> {
        run("--post", self.post.as_deref(), signals.later()).await
    }
}

/// A run that was not prepared as asked would be another experiment, so a failure ends them all.
async fn run(flag: &str, script: Option<&OsStr>, mut signals: StopSignals) -> Result<()> {
    let Some(script) = script else {
        return Ok(());
    };
    let wait = async {
        let mut shell = Command::new("/bin/sh").arg("-c").arg(script).spawn()?;
        let pidfd = Arc::new(pidfd_open(Pid::from_child(&shell), PidfdFlags::empty())?);
        watch_command(Some(Arc::clone(&pidfd)));
        let ended = sys::watch_readable(pidfd.try_clone()?)?;
        tokio::select! {
            ready = ended.readable() => drop(ready?),
            () = signals.received() => { terminate(&pidfd, GRACE); }
        }
        shell.wait()
    };
    let status = (wait.await).with_context(|| format!("cannot run the command of {flag}"))?;
    ensure!(
        status.success(),
        "the command of {flag} failed, with {status}"
    );
    Ok(())
}
