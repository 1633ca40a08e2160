//! Empties all sources into one stream of records.

use std::os::fd::OwnedFd;

use rustix::event::{Timespec, epoll};
use tokio::io::unix::AsyncFd;

use super::merge::{Merge, Queues};
use super::source::{RecordSource, Taken};
use crate::error::{During, Result};
use crate::record::{Record, Time};
use crate::sys::watch_readable;

/// The queues of all sources, numbered through.
struct AllQueues {
    sources: Vec<Box<dyn RecordSource>>,
    /// For each, its source and its number there.
    places: Vec<(usize, usize)>,
}

impl Queues for AllQueues {
    fn count(&self) -> usize {
        self.places.len()
    }

    #[inline]
    fn head(&mut self, queue: usize) -> Option<Time> {
        let (source, queue) = self.places[queue];
        self.sources[source].head(queue)
    }
}

pub struct Reader {
    queues: AllQueues,
    merge: Merge,
    /// Becomes readable when a ring is filling up.
    wakeups: AsyncFd<OwnedFd>,
    /// Always a sample, whose buffers are used again and again.
    sample: Record,
    other: Option<Record>,
    /// Whether a kernel ring has overflowed since this was last reset.
    pub overflowed: bool,
    /// Records that could not be decoded since this was last reset.
    pub malformed: u64,
}

impl Reader {
    pub fn new(sources: Vec<Box<dyn RecordSource>>) -> Result<Self> {
        let watch = || -> std::io::Result<_> {
            let wakeups = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            let flags = epoll::EventFlags::IN | epoll::EventFlags::ET;
            for ring in sources.iter().flat_map(|source| source.wakeups()) {
                epoll::add(&wakeups, ring, epoll::EventData::new_u64(0), flags)?;
            }
            watch_readable(wakeups)
        };
        let places = (sources.iter().enumerate())
            .flat_map(|(index, source)| (0..source.queues()).map(move |queue| (index, queue)))
            .collect();
        Ok(Self {
            wakeups: watch().during("watch the rings")?,
            queues: AllQueues { sources, places },
            merge: Merge::default(),
            sample: Record::Sample(Box::default()),
            other: None,
            overflowed: false,
            malformed: 0,
        })
    }

    /// Waits until a ring is filling up. It may be cancelled.
    pub async fn filling(&mut self) -> Result<()> {
        let mut ready = self.wakeups.readable().await.during("wait for the rings")?;
        let mut events = [const { std::mem::MaybeUninit::uninit() }; 64];
        let at_once = Timespec::default();
        while epoll::wait(&self.wakeups, &mut events, Some(&at_once))
            .is_ok_and(|(_, unused)| unused.is_empty())
        {}
        ready.clear_ready();
        Ok(())
    }

    /// If a ring of side-band records has been full since the last call, a time before that.
    /// The kernel tells of an overflow only with the ring's next record, which may never come.
    pub fn take_full(&mut self) -> Option<Time> {
        let full = (self.queues.sources.iter_mut())
            .filter_map(|source| source.take_full())
            .min();
        self.overflowed |= full.is_some();
        full
    }

    /// Makes the records up to `horizon` available.
    pub fn begin_round(&mut self, horizon: Time) {
        (self.queues.sources.iter_mut()).for_each(|source| source.begin_round());
        self.merge.begin(&mut self.queues, horizon);
    }

    /// Moves to the round's next record, and says whether there is one.
    #[inline]
    pub fn advance(&mut self) -> bool {
        let Record::Sample(sample) = &mut self.sample else {
            return false;
        };
        while let Some(queue) = self.merge.next(&mut self.queues) {
            if let Some(next) = self.merge.runner_up() {
                let (source, next) = self.queues.places[next];
                self.queues.sources[source].prefetch(next);
            }
            let (source, queue) = self.queues.places[queue];
            match self.queues.sources[source].take(queue, sample) {
                Taken::Sample => {
                    self.other = None;
                    return true;
                }
                Taken::Other(record) => {
                    self.other = Some(record);
                    return true;
                }
                Taken::Overflow => self.overflowed = true,
                Taken::Nothing => {}
                Taken::Malformed => self.malformed += 1,
            }
        }
        (self.queues.sources.iter_mut()).for_each(|source| source.end_round());
        false
    }

    /// The record that [`Self::advance`] moved to, for completing it.
    #[inline]
    pub fn current_mut(&mut self) -> &mut Record {
        self.other.as_mut().unwrap_or(&mut self.sample)
    }

    /// The record that [`Self::advance`] moved to.
    #[inline]
    pub fn current(&self) -> &Record {
        self.other.as_ref().unwrap_or(&self.sample)
    }
}
