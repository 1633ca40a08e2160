//! A running capture: its rounds, and what is checked between them.

use std::process::ExitCode;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::command_lines::CommandLines;
use super::coverage::Coverage;
use super::events::SamplingEvents;
use super::exec::Execs;
use super::kernel_rescan::KernelRescan;
use super::losses::Losses;
use super::off_cpu::{OffCpu, Poller};
use super::pauses::Pauses;
use super::process_rescan::ProcessRescan;
use super::progress::{Phase, Progress};
use super::sources::{Reader, RecordSender};
use super::unmapped::Unmapped;
use super::unwind::{Unwinder, Unwound};
use crate::capture::bpf::Programs;
use crate::capture::hotplug::Watcher;
use crate::capture::state::{State, Switchable};
use crate::capture::target::{Attached, CommandExit};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::record::{Header, Loss, LossReason, Record, Time};
use crate::sys::PerfEvent;

/// The longest that a record waits in a ring.
const ROUND: Duration = Duration::from_millis(25);

/// A running capture: an asynchronous stream of records in time order.
///
/// Dropping it closes the events, and ends the target's command if that still runs.
///
/// ```no_run
/// use pmu_user::{Capture, Record, Sampling, Target};
///
/// # async fn count() -> Result<(), pmu_user::Error> {
/// let sampling = Sampling::of(Target::command(["ls"])).events("page-faults").period(1);
/// let mut capture = Capture::start(sampling)?;
/// while let Some(record) = capture.next().await? {
///     if let Record::Sample(sample) = record {
///         println!("{:?} at {:?}", sample.task, sample.ip);
///     }
/// }
/// # Ok(())
/// # }
/// ```
pub struct Capture {
    pub(super) header: Header,
    pub(super) events: Watcher<SamplingEvents>,
    pub(super) attached: Attached,
    pub(super) reader: Reader,
    pub(super) unwinder: Option<Unwinder>,
    pub(super) off_cpu: Option<OffCpu>,
    pub(super) records: RecordSender,
    pub(super) losses: Losses,
    pub(super) coverage: Coverage,
    pub(super) execs: Execs,
    pub(super) command_lines: Option<CommandLines>,
    pub(super) pauses: Pauses,
    pub(super) process_rescan: ProcessRescan,
    pub(super) unmapped: Unmapped,
    pub(super) kernel_rescan: KernelRescan,
    pub(super) programs: Option<Programs>,
    pub(super) _tracepoints: Vec<PerfEvent>,
    pub(super) diagnostics: Vec<Diagnostic>,
    /// From the events, which the hotplug thread shares.
    pub(super) later_diagnostics: Receiver<Diagnostic>,
    pub(super) progress: Progress,
}

impl Capture {
    /// The events that the records refer to.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The next record, or `None` once the target has ended and the rings are empty.
    /// It may be cancelled without losing anything.
    pub async fn next(&mut self) -> Result<Option<&Record>> {
        while !self.advance() {
            if !self.round().await? {
                return Ok(None);
            }
        }
        Ok(Some(self.reader.current()))
    }

    /// Stops sampling. The records that were taken until now are still to come.
    pub fn stop(&mut self) {
        if self.progress.is_watching() {
            self.events.stop();
            // That cannot fail for an event of our own, even a dead one.
            let _ = self.events.lock().switch(State::Stopped);
            self.progress.phase = Phase::Stopped;
        }
    }

    /// What the user should be told and has not been yet, such as an event that does not run.
    pub fn take_diagnostics(&mut self) -> Vec<Diagnostic> {
        let mut diagnostics = std::mem::take(&mut self.diagnostics);
        diagnostics.extend(self.later_diagnostics.try_iter());
        diagnostics
    }

    /// [`take_diagnostics`](Self::take_diagnostics), as text.
    pub fn take_notices(&mut self) -> Vec<String> {
        self.take_diagnostics()
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    /// Ends the target's command if it still runs, and gives its exit status: 0 without one.
    pub fn finish(mut self) -> Result<ExitCode> {
        self.stop();
        self.attached.finish().map(CommandExit::exit_code)
    }

    /// Starts the samplers and runs the command. After a delay, [`Self::events`] starts them.
    pub(crate) fn launch(&mut self) -> Result<()> {
        self.events
            .lock()
            .switch(self.attached.target.first_state())?;
        self.follow_state();
        self.attached.start()
    }

    pub(crate) fn attached(&self) -> &Attached {
        &self.attached
    }

    /// For another thread to switch.
    pub(crate) fn events(&self) -> Arc<Mutex<dyn Switchable>> {
        self.events.shared()
    }

    /// The records of the events that have been off their counters for part of the run so far.
    pub(crate) fn multiplexed(&mut self) -> Vec<Record> {
        let set = &mut self.events.lock().set;
        set.read();
        let (samplers, now) = (self.losses.samplers(), Some(Time::now()));
        self.coverage.check(set, samplers, now, &mut Vec::new())
    }

    /// Has the next round tell every thread's time until now. Says whether waits are followed.
    pub(crate) fn tell_waits(&mut self) -> bool {
        self.events.lock().with_waits(Poller::poll_all);
        self.off_cpu.is_some()
    }

    /// Where the user stacks so far were unwound, if any are to be.
    pub(crate) fn unwound(&self) -> Option<Unwound> {
        self.unwinder.as_ref().map(|unwinder| unwinder.unwound)
    }

    /// The next record of this round.
    #[inline]
    pub(crate) fn next_in_round(&mut self) -> Option<&mut Record> {
        self.advance().then(|| self.reader.current_mut())
    }

    /// Waits for the next round of records, and says whether there is one. It may be cancelled.
    pub(crate) async fn round(&mut self) -> Result<bool> {
        if self.progress.is_watching() {
            tokio::select! {
                biased;
                ended = self.attached.ended() => ended.map(|()| self.stop())?,
                filling = self.reader.filling() => filling?,
                () = tokio::time::sleep(ROUND) => {}
            }
            self.follow_state();
        }
        if let Some(off_cpu) = &mut self.off_cpu {
            self.events.lock().with_waits(Poller::poll_if_due);
            self.diagnostics.extend(off_cpu.diagnostics());
        }
        let now = Time::now();
        let horizon = if self.progress.is_watching() {
            now
        } else {
            Time(u64::MAX)
        };
        let full = self.reader.take_full();
        let mut found = Vec::from_iter(self.malformed(now));
        match self.progress.phase {
            // What the last round could not decode takes one more to be told.
            Phase::Emptied if found.is_empty() => return Ok(false),
            Phase::Emptied => {}
            Phase::Stopped => {
                found.extend(self.check(now, true));
                self.progress.phase = Phase::Emptied;
            }
            Phase::Delayed | Phase::Sampling => found.extend(self.check(now, false)),
        }
        for mut record in found {
            let time = self.process_rescan.date(&mut record, full, now);
            self.records.send(time, record);
        }
        self.process_rescan.begin_round(now, &self.records);
        // Once the events have stopped, no record would tell of an `exec`.
        if let Some(lines) = self
            .command_lines
            .as_mut()
            .filter(|_| self.progress.is_watching())
        {
            lines.begin_round(&self.records);
        }
        self.unmapped.begin_round(now, &self.records);
        self.kernel_rescan.begin_round(now, &self.records);
        (self.diagnostics).extend(self.unwinder.as_mut().and_then(Unwinder::begin_round));
        self.reader.begin_round(horizon);
        Ok(true)
    }

    /// Catches up with what was done to the events.
    fn follow_state(&mut self) {
        let state = self.events.lock().state();
        match (state, self.progress.phase) {
            (State::Stopped, _) => self.stop(),
            (State::Enabled, Phase::Delayed) => self.progress.begin(),
            _ => {}
        }
    }

    #[inline]
    fn advance(&mut self) -> bool {
        while self.reader.advance() {
            if let Some((off_cpu, unwinder)) = self.off_cpu.as_ref().zip(self.unwinder.as_mut())
                && off_cpu.keep_stack(self.reader.current_mut(), unwinder)
            {
                continue;
            }
            match self.reader.current() {
                // What precedes the command, or follows the last sample that was asked for, is not lost.
                Record::Sample(sample)
                    if self.execs.is_early(sample) || self.progress.samples_left == 0 =>
                {
                    continue;
                }
                Record::Sample(_) => {
                    self.progress.samples_left -= 1;
                    if self.progress.samples_left == 0 {
                        self.stop();
                    }
                }
                record => self.diagnostics.extend(self.execs.observe(record)),
            }
            self.kernel_rescan.observe(self.reader.current());
            self.unmapped.observe(self.reader.current());
            if !self.process_rescan.observe(self.reader.current()) {
                continue;
            }
            if (self.command_lines.as_mut())
                .is_some_and(|lines| !lines.observe(self.reader.current()))
            {
                continue;
            }
            self.pauses.correct(self.reader.current_mut());
            if let Some(unwinder) = &mut self.unwinder {
                unwinder.complete(self.reader.current_mut());
            }
            return true;
        }
        false
    }

    /// The records that could not be decoded since the last call.
    fn malformed(&mut self, time: Time) -> Option<Record> {
        let count = std::mem::take(&mut self.reader.malformed);
        (count > 0).then_some(Record::Lost(Loss {
            time,
            cpu: None,
            count,
            reason: LossReason::Dropped,
        }))
    }

    /// Gives what was lost until `time`, and adds what is amiss to the diagnostics.
    fn check(&mut self, time: Time, is_last: bool) -> Vec<Record> {
        (self.diagnostics).extend(self.programs.iter_mut().flat_map(Programs::diagnostics));
        let mut found = self.losses.in_programs(time);
        let is_due = self.progress.check_is_due();
        if is_due || is_last {
            self.diagnostics.extend(self.losses.lowered_limit());
        }
        // Reading every event interrupts the CPUs that they run on, so it needs a reason.
        let check_coverage =
            is_last || is_due && (self.progress.checks == 1 || self.coverage.is_live);
        self.losses.has_overflowed |= self.reader.overflowed;
        if std::mem::take(&mut self.reader.overflowed) || check_coverage {
            let set = &mut self.events.lock().set;
            set.read();
            found.extend(self.losses.in_kernel_rings(set, time));
            if is_last {
                found.extend(self.losses.skipped_in_line(set, time));
            }
            if check_coverage {
                let (samplers, end) = (self.losses.samplers(), is_last.then_some(time));
                found.extend(
                    self.coverage
                        .check(set, samplers, end, &mut self.diagnostics),
                );
            }
        }
        found
    }
}
