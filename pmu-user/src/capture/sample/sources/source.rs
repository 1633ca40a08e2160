//! What the merge asks of a source of records.

use std::os::fd::BorrowedFd;

use crate::capture::sample::event_count::EventCount;
use crate::record::{Absence, Record, Sample, Time};

/// What the oldest entry of a queue turned out to be.
pub enum Taken {
    /// It is in the sample that was lent.
    Sample,
    Other(Record),
    /// A ring of the kernel's overflowed. Reading its events tells whose records were lost.
    Overflow,
    /// Only of use to the source itself.
    Nothing,
    Malformed,
}

/// A fixed number of queues, such as a ring for each CPU, that are each in time order.
pub trait RecordSource: Send {
    fn queues(&self) -> usize;
    /// The time of a queue's oldest entry.
    fn head(&mut self, queue: usize) -> Option<Time>;
    /// Removes that entry.
    fn take(&mut self, queue: usize, sample: &mut Sample) -> Taken;
    /// Says that a queue's oldest entry will soon be taken.
    fn prefetch(&self, _queue: usize) {}
    /// What becomes readable when a queue is filling up.
    fn wakeups(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }
    /// If a queue of side-band records has been full since the last call, a time before that.
    fn take_full(&mut self) -> Option<Time> {
        None
    }
    /// Called after a round's horizon has been read from the clock.
    fn begin_round(&mut self) {}
    fn end_round(&mut self) {}
}

/// Gives `sample` its event's count, and keeps only the `shown` counters that the user asked for.
#[inline]
pub fn split_counters(sample: &mut Sample, event_count: EventCount, shown: usize) {
    sample.event_delta = match event_count {
        EventCount::Period => None,
        EventCount::Counter(position) => sample.counters.get(position).copied(),
        EventCount::Unknown => Some(Err(Absence::OffPmu)),
    };
    sample.counters.truncate(shown);
}
