//! The signals that end a watch. A thread of their own takes them, so no stalled output delays them.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::runtime::Handle;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;

use crate::capture::target::terminate;
use crate::sys;
use crate::view::top::Screen;

/// `timeout` and `sudo` can deliver one signal twice. A later one is the user's second.
const ECHO: Duration = Duration::from_millis(200);
/// How long an output may stay full after a signal.
const PATIENCE: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// How long a command gets after SIGTERM, when the tool gives up on it.
pub const GRACE: Duration = Duration::from_millis(250);

/// What the signals' thread needs to give up cleanly.
struct Belongings {
    command: Option<Arc<OwnedFd>>,
    outputs: Vec<OwnedFd>,
}

fn belongings() -> MutexGuard<'static, Belongings> {
    static ALL: Mutex<Belongings> = Mutex::new(Belongings {
        command: None,
        outputs: Vec::new(),
    });
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has the process of this pidfd ended, should the tool have to give up.
pub fn watch_command(command: Option<Arc<OwnedFd>>) {
    belongings().command = command;
}

/// Has the tool give up if this output stays full after a signal, as it does for stderr.
pub fn watch_output(output: impl AsFd) -> io::Result<()> {
    belongings()
        .outputs
        .push(output.as_fd().try_clone_to_owned()?);
    Ok(())
}

/// Whether `fd` is ready for `flags` now, or has failed.
pub fn is_ready(fd: impl AsFd, flags: PollFlags) -> bool {
    poll(&mut [PollFd::new(&fd, flags)], Some(&Timespec::default())) == Ok(1)
}

/// Ctrl-C, SIGTERM, SIGQUIT and a closed terminal. Once it is made, they no longer kill the
/// process, and neither does SIGUSR2. A second Ctrl-C does.
#[derive(Clone)]
pub struct StopSignals {
    received: watch::Receiver<()>,
    /// The event loop of their thread.
    pub runtime: Handle,
}

impl StopSignals {
    pub fn catch() -> Result<Self> {
        Self::start().context("cannot catch signals")
    }

    fn start() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        let entered = handle.enter();
        // Under `nohup`, a closed terminal stops neither this process nor its command.
        let hangup = (!sys::ignores_hangup()).then_some(SIGHUP);
        // Caught, SIGXFSZ leaves the write that passed `ulimit -f` to fail and be explained.
        let numbers = [SIGINT, SIGTERM, SIGQUIT, SIGXFSZ]
            .into_iter()
            .chain(hangup);
        let catch = |number| Ok((number, signal(SignalKind::from_raw(number))?));
        let signals = numbers.map(catch).collect::<io::Result<_>>()?;
        drop((signal(SignalKind::user_defined2())?, entered));
        let (tell, received) = watch::channel(());
        let thread = std::thread::Builder::new().name("pmu-signals".into());
        thread.spawn(move || runtime.block_on(take(signals, tell)))?;
        Ok(Self {
            received,
            runtime: handle,
        })
    }

    /// Waits for one of them. It may be cancelled.
    pub async fn received(&mut self) {
        // The sender lives as long as the process.
        let _ = self.received.changed().await;
    }

    /// The same signals, but only those that come from now on.
    pub fn later(&self) -> Self {
        let mut later = self.clone();
        later.received.mark_unchanged();
        later
    }

    /// Whether [`Self::received`] would return at once.
    pub fn is_pending(&self) -> bool {
        self.received.has_changed().unwrap_or(true)
    }
}

/// Passes each signal on, and ends the process where that would not.
async fn take(mut signals: Vec<(i32, Signal)>, tell: watch::Sender<()>) {
    let mut latest = next(&mut signals).await;
    let (first, mut flowing) = (Instant::now(), Instant::now());
    // After one Ctrl-C, a pager may yet read on.
    let (mut may_wait, mut has_said_so) = (latest == SIGINT, false);
    tell.send_replace(());
    loop {
        if let Ok(number) = tokio::time::timeout(LOOK_EVERY, next(&mut signals)).await {
            if number == SIGINT && first.elapsed() > ECHO {
                give_up(number, "interrupted again, so the output is unfinished");
            }
            (latest, may_wait) = (number, false);
            tell.send_replace(());
        }
        if !is_stalled() {
            flowing = Instant::now();
        } else if flowing.elapsed() > PATIENCE && !may_wait {
            give_up(
                latest,
                "the output is not being read fast enough, so the rest of it is dropped",
            );
        } else if flowing.elapsed() > PATIENCE && !std::mem::replace(&mut has_said_so, true) {
            say("waiting for the output to be read; Ctrl-C again drops the rest");
        }
    }
}

async fn next(signals: &mut [(i32, Signal)]) -> i32 {
    std::future::poll_fn(|context| {
        let mut polls =
            (signals.iter_mut()).map(|(number, signal)| signal.poll_recv(context).map(|_| *number));
        polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
    })
    .await
}

fn is_stalled() -> bool {
    let takes_more = |output: &OwnedFd| is_ready(output, PollFlags::OUT);
    !(is_ready(io::stderr(), PollFlags::OUT) && belongings().outputs.iter().all(takes_more))
}

/// Unlike a notice, it waits neither for stderr's lock nor for its reader.
fn say(message: &str) {
    if is_ready(io::stderr(), PollFlags::OUT) {
        let _ = rustix::io::write(io::stderr(), format!("pmu: {message}\n").as_bytes());
    }
}

fn give_up(signal: i32, why: &str) -> ! {
    if let Some(command) = &belongings().command {
        terminate(command, GRACE);
    }
    Screen::abandon();
    say(why);
    std::process::exit(128 + signal)
}
