//! The loop that `record`, `stream` and `top` share.

use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::Result;

use super::stderr::notice;
use super::target::StopSignals;
use crate::capture::sample::{Capture, Sampling, Unwound};
use crate::diagnostic::Diagnostic;
use crate::record::{Header, Record};

/// Takes the records of a capture.
pub trait Consumer {
    fn record(&mut self, record: &Record) -> Result<()>;

    /// Called after each batch of records, about every 25 ms. `Break` stops the capture.
    fn round(&mut self) -> Result<ControlFlow<()>>;

    fn report(&mut self, diagnostic: Diagnostic) {
        notice(diagnostic);
    }
}

/// A capture that a signal stops cleanly. It lives inside [`block_on`](super::target::block_on).
pub struct Live {
    capture: Capture,
    signals: StopSignals,
}

impl Live {
    /// Opens the events, and says what there is to say before the command prints anything.
    pub fn open(sampling: Sampling) -> Result<Self> {
        let signals = StopSignals::catch()?;
        let mut capture = Capture::open(sampling)?;
        capture.take_diagnostics().into_iter().for_each(notice);
        Ok(Self { capture, signals })
    }

    /// Starts sampling, and runs the command.
    pub fn launch(&mut self) -> Result<()> {
        Ok(self.capture.launch()?)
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
            tokio::select! {
                biased;
                () = self.signals.received() => self.capture.stop(),
                more = self.capture.round() => if !more? {
                    return Ok(());
                },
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
        }
    }

    /// Ends the command if it still runs, and gives the tool's exit status.
    pub fn finish(self) -> Result<ExitCode> {
        Ok(self.capture.finish()?)
    }
}
