//! Switches a run's events on time: after the delay, as `--control` says, and at the end.
//!
//! It runs on the signals' thread, which writes no output and so never waits for a reader.

use std::convert::Infallible;
use std::future::pending;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::control::{Command, Control};
use super::signals::{StopSignals, watch_command};
use crate::capture::state::{State, Switchable};
use crate::capture::target::{Attached, End};
use crate::diagnostic::{Diagnostic, DiagnosticKind};

/// Messages that may wait for a stalled main thread.
const QUEUE: usize = 16;

/// What the main thread is told.
pub enum Message {
    /// The events have been stopped, unless it is an error.
    Ended(Result<Ending>),
    Report(Diagnostic),
    Snapshot(Reply),
    ListEvents(Reply),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The target or its duration ended.
    Reached,
    /// A signal or `stop` came first.
    Interrupted,
}

/// Dropping it says that the request cannot be met.
pub struct Reply(oneshot::Sender<()>);

impl Reply {
    pub fn done(self) {
        // The run may have ended meanwhile.
        let _ = self.0.send(());
    }
}

/// Dropping it ends its work.
pub struct Supervisor {
    messages: mpsc::Receiver<Message>,
    task: JoinHandle<()>,
}

impl Supervisor {
    /// `attached` has just been started.
    pub fn start(
        signals: &StopSignals,
        attached: &Attached,
        events: Arc<Mutex<dyn Switchable>>,
        control: Option<Arc<Control>>,
    ) -> Self {
        watch_command(attached.command_handle());
        let (sender, messages) = mpsc::channel(QUEUE);
        let work = Work {
            begins: attached.watch_begins(),
            end: attached.end(),
            events,
            control,
            sender,
        };
        let task = signals.runtime.spawn(work.run(signals.clone()));
        Self { messages, task }
    }

    /// Waits for the next message. It may be cancelled.
    pub async fn next(&mut self) -> Message {
        let message = self.messages.recv().await;
        message.unwrap_or(Message::Ended(Ok(Ending::Interrupted)))
    }

    /// The next message, if one is waiting.
    pub fn try_next(&mut self) -> Option<Message> {
        self.messages.try_recv().ok()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Work {
    begins: Instant,
    end: End,
    events: Arc<Mutex<dyn Switchable>>,
    control: Option<Arc<Control>>,
    sender: mpsc::Sender<Message>,
}

impl Work {
    async fn run(self, signals: StopSignals) {
        let ending = self.supervise(signals).await;
        let _ = self.sender.send(Message::Ended(ending)).await;
    }

    async fn supervise(&self, mut signals: StopSignals) -> Result<Ending> {
        let ending = tokio::select! {
            biased;
            () = signals.received() => Ending::Interrupted,
            reached = self.end.reached() => reached.map(|()| Ending::Reached)?,
            Err(error) = self.end_delay() => return Err(error),
            Err(error) = self.pass_on_sigusr2() => return Err(error),
            stopped = self.obey() => stopped.map(|()| Ending::Interrupted).context("--control failed")?,
        };
        self.events().switch(State::Stopped)?;
        // The Ctrl-C that ended the command has come here too, but may not have been passed on yet.
        tokio::task::yield_now().await;
        Ok(if signals.is_pending() {
            Ending::Interrupted
        } else {
            ending
        })
    }

    fn events(&self) -> MutexGuard<'_, dyn Switchable + 'static> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A command that comes first takes the delay's place.
    async fn end_delay(&self) -> Result<()> {
        tokio::time::sleep_until(self.begins).await;
        let mut events = self.events();
        if events.state() == State::Waiting {
            events.switch(State::Enabled)?;
        }
        Ok(())
    }

    async fn pass_on_sigusr2(&self) -> Result<Infallible> {
        let mut signal = signal(SignalKind::user_defined2())?;
        loop {
            signal.recv().await;
            self.ask(Message::Snapshot).await;
        }
    }

    /// Carries out commands until `stop`.
    async fn obey(&self) -> Result<()> {
        let Some(control) = &self.control else {
            return pending().await;
        };
        let commands = control.listen()?;
        while let Some(command) = commands.next().await? {
            let outcome = self.carry_out(&command).await?;
            control.answer(outcome.is_ok());
            if let Err(diagnostic) = outcome {
                let _ = self.sender.try_send(Message::Report(diagnostic));
            } else if command == Command::Stop {
                return Ok(());
            }
        }
        pending().await
    }

    async fn carry_out(&self, command: &Command) -> Result<Result<(), Diagnostic>> {
        let refused = |cause: &str, fix| {
            Ok(Err(Diagnostic::new(DiagnosticKind::Target, cause)
                .about("--control")
                .fix(fix)))
        };
        match command {
            Command::Enable => self.events().switch(State::Enabled)?,
            Command::Disable => self.events().switch(State::Disabled)?,
            Command::Stop => self.events().switch(State::Stopped)?,
            Command::Ping => {}
            Command::ListEvents => _ = self.ask(Message::ListEvents).await,
            Command::Snapshot => {
                if !self.ask(Message::Snapshot).await {
                    return refused(
                        "no snapshot was taken",
                        "only `record` takes them, with --overwrite or --switch-output",
                    );
                }
            }
            Command::Unknown(line) => {
                let fix = "send enable, disable, snapshot, stop, ping or evlist, each alone: the events are switched together";
                return refused(
                    &format!("`{line}` is not a command, and changed nothing"),
                    fix,
                );
            }
        }
        Ok(Ok(()))
    }

    /// Waits for the main thread, and says whether it did what was asked.
    async fn ask(&self, request: fn(Reply) -> Message) -> bool {
        let (reply, done) = oneshot::channel();
        self.sender.send(request(Reply(reply))).await.is_ok() && done.await.is_ok()
    }
}
