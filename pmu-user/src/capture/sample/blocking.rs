//! Reading samples without an asynchronous runtime.

use std::process::ExitCode;

use tokio::runtime::{Builder, Runtime};

use super::capture::Capture;
use super::options::Sampling;
use crate::diagnostic::Diagnostic;
use crate::error::{During, Result};
use crate::record::{Header, Record};

/// A [`Capture`] whose [`next`](Self::next) blocks the calling thread. It is not for use in a task
/// of an asynchronous runtime.
///
/// ```no_run
/// use pmu_user::{BlockingCapture, Record, Sampling, Target};
///
/// let sampling = Sampling::of(Target::command(["ls"])).events("page-faults").period(1);
/// let mut capture = BlockingCapture::start(sampling)?;
/// while let Some(record) = capture.next()? {
///     if let Record::Sample(sample) = record {
///         println!("{:?} at {:?}", sample.task, sample.ip);
///     }
/// }
/// # Ok::<(), pmu_user::Error>(())
/// ```
pub struct BlockingCapture {
    capture: Capture,
    runtime: Runtime,
}

impl BlockingCapture {
    /// Opens the events, starts them and runs the target's command.
    pub fn start(options: Sampling) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.during("start the event loop")?;
        let capture = runtime.block_on(async { Capture::start(options) })?;
        Ok(Self { capture, runtime })
    }

    /// The events that the records refer to.
    pub fn header(&self) -> &Header {
        self.capture.header()
    }

    /// The next record, or `None` once the target has ended and the rings are empty.
    #[expect(
        clippy::should_implement_trait,
        reason = "an iterator cannot lend its items"
    )]
    pub fn next(&mut self) -> Result<Option<&Record>> {
        self.runtime.block_on(self.capture.next())
    }

    /// Stops sampling. The records that were taken until now are still to come.
    pub fn stop(&mut self) {
        self.capture.stop();
    }

    /// What the user should be told and has not been yet.
    pub fn take_diagnostics(&mut self) -> Vec<Diagnostic> {
        self.capture.take_diagnostics()
    }

    /// Ends the target's command if it still runs, and gives its exit status: 0 without one.
    pub fn finish(self) -> Result<ExitCode> {
        self.capture.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capture::target::Target;

    /// Without a runtime, a command's faults come between its `exec` and its end, as does its status.
    #[test]
    fn a_command_is_sampled_to_its_end() {
        let sampling = Sampling::of(Target::command(["sh", "-c", "exit 3"]));
        let mut capture =
            BlockingCapture::start(sampling.events("page-faults:u").period(1)).unwrap();
        let mut kinds = Vec::new();
        while let Some(record) = capture.next().unwrap() {
            kinds.extend(match record {
                Record::Comm(comm) if comm.name == "sh" => Some("exec"),
                Record::Sample(_) => Some("sample"),
                Record::Lost(_) => Some("lost"),
                Record::Exit(_) => Some("exit"),
                _ => None,
            });
        }
        kinds.dedup();
        assert_eq!(kinds, ["exec", "sample", "exit"]);
        assert_eq!(capture.finish().unwrap(), ExitCode::from(3));
    }
}
