//! The rings of the programs that follow waits, and their polls, as queues of the merge.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::Receiver;

use pmu_common::off_cpu::{Kind, RecordHead};
use pmu_common::ring::{STACK_PAGE, SampleHead};
use zerocopy::FromBytes;

use super::thread::read_times;
use super::threads::{Item, SharedThreads, Threads};
use crate::capture::sample::sources::{
    RecordSource, StackPages, Taken, take, take_frames, take_unwound,
};
use crate::machine::Cpu;
use crate::record::{Record, Sample, Time};
use crate::sys::{BpfRing, Ring};

/// A queue for each ring, and one more for the polls.
pub struct WaitSource {
    rings: Vec<(BpfRing, StackPages)>,
    polled: Receiver<(Time, Item)>,
    items: VecDeque<(Time, Item)>,
    /// For each queue, the records that are left of its last entry, and that entry's time.
    ready: Vec<(Time, VecDeque<Record>)>,
    threads: SharedThreads,
    /// When the round began. The programs write on after the last one, whose horizon has no end.
    round: Time,
}

impl WaitSource {
    pub(super) fn new(
        rings: Vec<(Cpu, BpfRing)>,
        polled: Receiver<(Time, Item)>,
        threads: SharedThreads,
    ) -> Self {
        let with_pages = |(_, ring)| (ring, StackPages::default());
        Self {
            ready: vec![Default::default(); rings.len() + 1],
            rings: rings.into_iter().map(with_pages).collect(),
            polled,
            items: VecDeque::new(),
            threads,
            round: Time(0),
        }
    }
}

impl RecordSource for WaitSource {
    fn queues(&self) -> usize {
        self.ready.len()
    }

    fn head(&mut self, queue: usize) -> Option<Time> {
        let (time, ready) = &self.ready[queue];
        match self.rings.get_mut(queue) {
            _ if !ready.is_empty() => Some(*time),
            Some((ring, _)) => Some(Time(take(&mut ring.peek()?).unwrap_or_default()))
                .filter(|&time| time <= self.round),
            None => self.items.front().map(|&(time, _)| time),
        }
    }

    fn take(&mut self, queue: usize, sample: &mut Sample) -> Taken {
        let now = self.head(queue).unwrap_or_default();
        let (time, ready) = &mut self.ready[queue];
        if let Some(record) = ready.pop_front() {
            return Taken::Other(record);
        }
        *time = now;
        let threads = &mut self.threads.get();
        if let Some((ring, pages)) = self.rings.get_mut(queue) {
            let taken =
                (ring.peek()).and_then(|bytes| decode(bytes, pages, threads, sample, ready));
            ring.pop();
            return taken.unwrap_or(Taken::Malformed);
        }
        let Some((_, item)) = self.items.pop_front() else {
            return Taken::Nothing;
        };
        threads.apply(item, sample, ready)
    }

    fn prefetch(&self, queue: usize) {
        if let Some((ring, _)) = self.rings.get(queue) {
            ring.prefetch();
        }
    }

    fn wakeups(&self) -> Vec<BorrowedFd<'_>> {
        self.rings.iter().map(|(ring, _)| ring.as_fd()).collect()
    }

    fn begin_round(&mut self) {
        self.round = Time::now();
        self.items.extend(self.polled.try_iter());
    }

    fn end_round(&mut self) {
        self.rings.iter_mut().for_each(|(ring, _)| ring.release());
    }
}

fn decode(
    mut bytes: &[u8],
    pages: &mut StackPages,
    threads: &mut Threads,
    sample: &mut Sample,
    ready: &mut VecDeque<Record>,
) -> Option<Taken> {
    let (start, page) = SampleHead::read_from_prefix(bytes).ok()?;
    if start.sampler == STACK_PAGE {
        return (pages.add(Time(start.time), start.ip, page)).map(|()| Taken::Nothing);
    }
    let head: RecordHead = take(&mut bytes)?;
    match Kind(start.sampler) {
        Kind::USER_STACK => {
            threads.begin_stack(&head, sample);
            take_unwound(&mut bytes, sample)?;
            pages.give(sample);
            return Some(Taken::Sample);
        }
        Kind::KERNEL_STACK => {
            let mut frames = Vec::new();
            take_frames(&mut bytes, start.kernel_frames.into(), &mut frames)?;
            threads.keep_kernel_stack(&head, frames);
        }
        _ => threads.add_batch(&head, &read_times(bytes)?, ready),
    }
    Some(Taken::Nothing)
}
