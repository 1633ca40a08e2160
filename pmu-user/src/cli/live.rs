//! The loop that `record`, `stream` and `top` share.

use std::ops::ControlFlow;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;

use super::control::{Control, ControlArgs, list_events};
use super::signals::StopSignals;
use super::stderr::notice;
use super::supervisor::{Message, Reply, Supervisor};
use crate::capture::sample::{Capture, Sampling, Unwound};
use crate::diagnostic::Diagnostic;
use crate::record::{Header, Record};

/// Takes the records of a capture.
pub trait Consumer {
    /// It may keep a sample, and leave another in its place.
    fn record(&mut self, record: &mut Record) -> Result<()>;

    /// Called after each batch of records, about every 25 ms. `Break` stops the capture.
    fn round(&mut self) -> Result<ControlFlow<()>>;

    fn report(&mut self, diagnostic: Diagnostic) {
        notice(diagnostic);
    }

    /// Whether to take a snapshot after this round, given whether somebody `asked` for one.
    fn wants_snapshot(&self, _asked: bool) -> bool {
        false
    }

    /// Puts the records so far in a file of their own, and says whether it could.
    fn snapshot(&mut self) -> Result<bool> {
        Ok(false)
    }
}

/// A capture that a signal stops cleanly. It lives inside [`block_on`](super::target::block_on).
pub struct Live {
    capture: Capture,
    signals: StopSignals,
    control: Option<Arc<Control>>,
    supervisor: Option<Supervisor>,
}

impl Live {
    /// Opens the events, and says what there is to say before the command prints anything.
    pub fn open(sampling: Sampling) -> Result<Self> {
        Self::controlled(sampling, &ControlArgs::default())
    }

    /// The same, for a subcommand that takes `--control`.
    pub fn controlled(sampling: Sampling, control: &ControlArgs) -> Result<Self> {
        let control = control.open(&sampling.target)?;
        let signals = StopSignals::catch()?;
        let mut capture = Capture::open(sampling)?;
        capture.take_diagnostics().into_iter().for_each(notice);
        Ok(Self {
            capture,
            signals,
            control,
            supervisor: None,
        })
    }

    /// Starts sampling, and runs the command.
    pub fn launch(&mut self) -> Result<()> {
        self.capture.launch()?;
        let (attached, events) = (self.capture.attached(), self.capture.events());
        self.supervisor = Some(Supervisor::start(
            &self.signals,
            attached,
            events,
            self.control.take(),
        ));
        Ok(())
    }

    pub fn header(&self) -> &Header {
        self.capture.header()
    }

    pub fn unwound(&self) -> Option<Unwound> {
        self.capture.unwound()
    }

    /// Feeds `consumer` until the target ends, a signal comes or it has had enough.
    pub async fn run(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        loop {
            // A snapshot holds every record from before its request, so the round comes second.
            let request = self.take_message(consumer)?;
            if !self.round(consumer).await? {
                return Ok(());
            }
            if !consumer.wants_snapshot(request.is_some()) {
                continue;
            }
            // Each file is to hold its own part of the waits that go on.
            if self.capture.tell_waits() && !self.round(consumer).await? {
                return Ok(());
            }
            (self.capture.multiplexed().iter_mut())
                .try_for_each(|record| consumer.record(record))?;
            if consumer.snapshot()? {
                request.into_iter().for_each(Reply::done);
            }
        }
    }

    /// Feeds `consumer` the next round of records, and says whether there was one.
    async fn round(&mut self, consumer: &mut impl Consumer) -> Result<bool> {
        if !self.capture.round().await? {
            return Ok(false);
        }
        while let Some(record) = self.capture.next_in_round() {
            consumer.record(record)?;
        }
        self.capture
            .take_diagnostics()
            .into_iter()
            .for_each(|diagnostic| consumer.report(diagnostic));
        if consumer.round()?.is_break() {
            self.capture.stop();
        }
        Ok(true)
    }

    /// Handles the supervisor's next message, or gives it if it asks for a snapshot.
    fn take_message(&mut self, consumer: &mut impl Consumer) -> Result<Option<Reply>> {
        match self.supervisor.as_mut().and_then(Supervisor::try_next) {
            Some(Message::Ended(ending)) => ending.map(|_| self.capture.stop())?,
            Some(Message::Report(diagnostic)) => consumer.report(diagnostic),
            Some(Message::Snapshot(reply)) => return Ok(Some(reply)),
            Some(Message::ListEvents(reply)) => {
                list_events(self.header().events.iter().map(|event| &*event.name));
                reply.done();
            }
            None => {}
        }
        Ok(None)
    }

    /// Ends the command if it still runs, and gives the tool's exit status.
    pub fn finish(self) -> Result<ExitCode> {
        Ok(self.capture.finish()?)
    }
}
