//! Sampling: from options to a stream of records.
//!
//! `request` plans, `setup` decides, `start` opens, `events` keeps the events open across hotplug, `drain` merges
//! the rings, `audit` accounts for what they did not deliver and `coverage` for time off the counters.

mod audit;
mod coverage;
mod decode;
mod drain;
mod events;
mod existing;
mod merge;
mod opened;
mod options;
mod programs;
mod registers;
mod request;
mod rings;
mod sampler;
mod setup;
mod shed;
mod slots;
mod start;
mod stations;
mod thread_reads;

use std::process::ExitCode;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use tokio::time::Instant;

pub use options::{CallGraph, Sampling};
pub use sampler::frequency_limit;

use super::bpf::Programs;
use super::hotplug::Watcher;
use super::target::{Attached, CommandExit};
use crate::error::Result;
use crate::record::{Header, Loss, LossReason, Record, Time};
use crate::sys::PerfEvent;
use audit::Audit;
use coverage::Coverage;
use drain::Drain;
use events::{Events, News};
use shed::Shed;

/// The longest that a record waits in a ring.
const ROUND: Duration = Duration::from_millis(25);
/// Long enough for every group to have had its turn on the counters.
const FIRST_CHECK: Duration = Duration::from_millis(300);
const LATER_CHECKS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Delayed,
    Sampling,
    /// The events are stopped, and one more round will empty the rings.
    Stopped,
    Emptied,
}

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
    header: Header,
    watcher: Watcher<Events>,
    attached: Attached,
    drain: Drain,
    audit: Audit,
    coverage: Coverage,
    /// Only events on threads can be taken away.
    shed: Option<Shed>,
    news: Receiver<News>,
    programs: Option<Programs>,
    _warm: Vec<PerfEvent>,
    notices: Vec<String>,
    phase: Phase,
    samples_left: u64,
    next_check: Instant,
    checks: u64,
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
        Ok(Some(self.drain.current()))
    }

    /// Stops sampling. The records that were taken until now are still to come.
    pub fn stop(&mut self) {
        if matches!(self.phase, Phase::Delayed | Phase::Sampling) {
            self.watcher.stop();
            self.watcher.lock().stop();
            self.phase = Phase::Stopped;
        }
    }

    /// What the user should be told and has not been yet, such as an event that does not run.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Ends the target's command if it still runs, and gives its exit status: 0 without one.
    pub fn finish(mut self) -> Result<ExitCode> {
        self.stop();
        self.attached.finish().map(CommandExit::exit_code)
    }

    /// The next record of this round.
    #[inline]
    pub(crate) fn next_in_round(&mut self) -> Option<&Record> {
        self.advance().then(|| self.drain.current())
    }

    /// Waits for the next round of records, and says whether there is one. It may be cancelled.
    pub(crate) async fn round(&mut self) -> Result<bool> {
        if matches!(self.phase, Phase::Delayed | Phase::Sampling) {
            let delayed = self.phase == Phase::Delayed;
            tokio::select! {
                biased;
                ended = self.attached.ended() => ended.map(|()| self.stop())?,
                () = tokio::time::sleep_until(self.attached.watch_begins()), if delayed => self.begin(),
                filling = self.drain.filling() => filling?,
                () = tokio::time::sleep(ROUND) => {}
            }
        }
        if self.phase == Phase::Emptied {
            // What the last round could not decode takes one more to be told.
            let Some(loss) = self.unreadable(Time::now()) else {
                return Ok(false);
            };
            self.drain.note(Time::now(), loss);
            self.drain.begin_round(Time(u64::MAX));
            return Ok(true);
        }
        let is_last = self.phase == Phase::Stopped;
        let horizon = Time::now();
        self.hear_news();
        self.account(horizon, is_last);
        self.drain
            .begin_round(if is_last { Time(u64::MAX) } else { horizon });
        if is_last {
            self.phase = Phase::Emptied;
        }
        Ok(true)
    }

    fn begin(&mut self) {
        self.watcher.lock().start(self.attached.starts_on_exec());
        (self.phase, self.next_check) = (Phase::Sampling, Instant::now() + FIRST_CHECK);
    }

    #[inline]
    fn advance(&mut self) -> bool {
        while let Some(is_sample) = self.drain.advance() {
            if !is_sample {
                let (shed, record) = (self.shed.as_mut(), self.drain.current());
                self.notices
                    .extend(shed.and_then(|shed| shed.observe(record)));
                return true;
            }
            // What follows the last sample that was asked for is past the end, not lost.
            if let Some(left) = self.samples_left.checked_sub(1) {
                self.samples_left = left;
                if left == 0 {
                    self.stop();
                }
                return true;
            }
        }
        false
    }

    fn hear_news(&mut self) {
        for news in self.news.try_iter() {
            match news {
                News::Id(id, role) => _ = self.drain.kernel_decoder().roles.insert(id, role),
                News::Notice(notice) => self.notices.push(notice),
                News::Record(record) => {
                    let time = match &record {
                        Record::Cpu(change) => change.time,
                        Record::Gap(gap) => gap.end,
                        _ => Time::now(),
                    };
                    self.drain.note(time, record);
                }
            }
        }
        self.notices
            .extend(self.programs.iter_mut().flat_map(Programs::diagnostics));
    }

    /// The records that could not be decoded since the last call.
    fn unreadable(&mut self, time: Time) -> Option<Record> {
        let count = std::mem::take(&mut self.drain.unreadable);
        (count > 0).then_some(Record::Lost(Loss {
            time,
            cpu: None,
            count,
            reason: LossReason::Dropped,
        }))
    }

    /// Adds what was lost until `time` to the stream, and what is amiss to the notices.
    fn account(&mut self, time: Time, is_last: bool) {
        let mut losses = Vec::new();
        self.audit.programs(time, |record| losses.push(record));
        losses.extend(self.unreadable(time));
        let check_is_due = self.phase == Phase::Sampling && Instant::now() >= self.next_check;
        if check_is_due {
            self.next_check = Instant::now() + LATER_CHECKS;
            self.checks += 1;
        }
        if check_is_due || is_last {
            self.notices.extend(self.audit.lowered_limit());
        }
        // Reading every event interrupts the CPUs that they run on, so it needs a reason.
        let check_coverage = is_last || check_is_due && self.checks == 1;
        if std::mem::take(&mut self.drain.overflowed) || check_coverage {
            let events = self.watcher.lock();
            let tallies = events.tallies();
            losses.extend(self.audit.overflows(&events.groups, &tallies, time));
            losses.extend(
                is_last
                    .then(|| self.audit.skipped(&events.groups, &tallies, time))
                    .flatten(),
            );
            if check_coverage {
                let end = is_last.then_some(time);
                let found = self.coverage.check(&events.groups, &tallies, end);
                self.notices.extend(found.notices);
                losses.extend(found.records.into_iter().map(Record::Multiplexed));
            }
        }
        losses
            .into_iter()
            .for_each(|record| self.drain.note(time, record));
    }
}
