//! Empties all rings into one stream of records.

use std::collections::VecDeque;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{Timespec, epoll};
use tokio::io::unix::AsyncFd;

use super::decode::{BpfDecoder, Decoded, KernelDecoder};
use super::merge::{Lanes, Merge};
use crate::error::{During, Result};
use crate::machine::Cpu;
use crate::record::{Record, Time};
use crate::sys::{BpfRing, KernelRing, Ring, watch_readable};

/// Lane 0 is the notes, then come the kernel's rings, then the BPF rings.
struct Sources {
    /// Records that come from no ring, in time order.
    notes: VecDeque<(Time, Record)>,
    kernel: Vec<(Cpu, KernelRing)>,
    bpf: Vec<(Cpu, BpfRing)>,
    kernel_decoder: KernelDecoder,
}

impl Lanes for Sources {
    fn count(&self) -> usize {
        1 + self.kernel.len() + self.bpf.len()
    }

    #[inline]
    fn head(&mut self, lane: usize) -> Option<Time> {
        match (lane.checked_sub(1 + self.kernel.len()), lane.checked_sub(1)) {
            (Some(ring), _) => self.bpf[ring].1.peek().map(BpfDecoder::time),
            (None, Some(ring)) => self.kernel[ring]
                .1
                .peek()
                .map(|bytes| self.kernel_decoder.time(bytes)),
            (None, None) => self.notes.front().map(|(time, _)| *time),
        }
    }
}

pub struct Drain {
    sources: Sources,
    merge: Merge,
    bpf_decoder: BpfDecoder,
    /// Becomes readable when a ring is filling up.
    wakeups: AsyncFd<OwnedFd>,
    /// Always a sample, whose buffers are used again and again.
    sample: Record,
    other: Option<Record>,
    /// Whether a kernel ring has overflowed since this was last reset.
    pub overflowed: bool,
    /// Records that could not be decoded since this was last reset.
    pub unreadable: u64,
}

impl Drain {
    pub fn new(
        kernel: Vec<(Cpu, KernelRing)>,
        kernel_decoder: KernelDecoder,
        bpf: Vec<(Cpu, BpfRing)>,
        bpf_decoder: BpfDecoder,
    ) -> Result<Self> {
        let watch = || -> std::io::Result<_> {
            let wakeups = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            let rings = kernel
                .iter()
                .map(|(_, ring)| ring.as_fd())
                .chain(bpf.iter().map(|(_, ring)| ring.as_fd()));
            for ring in rings {
                epoll::add(
                    &wakeups,
                    ring,
                    epoll::EventData::new_u64(0),
                    epoll::EventFlags::IN | epoll::EventFlags::ET,
                )?;
            }
            watch_readable(wakeups)
        };
        Ok(Self {
            wakeups: watch().during("watch the rings")?,
            sources: Sources {
                notes: VecDeque::new(),
                kernel,
                bpf,
                kernel_decoder,
            },
            merge: Merge::default(),
            bpf_decoder,
            sample: Record::Sample(Box::default()),
            other: None,
            overflowed: false,
            unreadable: 0,
        })
    }

    pub fn kernel_decoder(&mut self) -> &mut KernelDecoder {
        &mut self.sources.kernel_decoder
    }

    /// Adds a record that comes from no ring.
    pub fn note(&mut self, time: Time, record: Record) {
        let notes = &mut self.sources.notes;
        notes.insert(
            notes.partition_point(|(other, _)| *other <= time),
            (time, record),
        );
    }

    /// Waits until a ring is filling up. It may be cancelled.
    pub async fn filling(&self) -> Result<()> {
        let mut ready = self.wakeups.readable().await.during("wait for the rings")?;
        let mut events = [const { std::mem::MaybeUninit::uninit() }; 64];
        let at_once = Timespec::default();
        while epoll::wait(&self.wakeups, &mut events, Some(&at_once))
            .is_ok_and(|(_, unused)| unused.is_empty())
        {}
        ready.clear_ready();
        Ok(())
    }

    /// Makes the records up to `horizon` available.
    pub fn begin_round(&mut self, horizon: Time) {
        self.merge.begin(&mut self.sources, horizon);
    }

    /// Moves to the round's next record, and says whether that is a sample.
    #[inline]
    pub fn advance(&mut self) -> Option<bool> {
        let sources = &mut self.sources;
        let Record::Sample(sample) = &mut self.sample else {
            return None;
        };
        while let Some(lane) = self.merge.next(sources) {
            let decoded = match (
                lane.checked_sub(1 + sources.kernel.len()),
                lane.checked_sub(1),
            ) {
                (Some(ring), _) => {
                    let (cpu, ring) = &mut sources.bpf[ring];
                    let decoded = ring
                        .peek()
                        .and_then(|bytes| self.bpf_decoder.decode(*cpu, bytes, sample));
                    ring.pop();
                    decoded.map(|()| Decoded::Sample)
                }
                (None, Some(ring)) => {
                    let (_, ring) = &mut sources.kernel[ring];
                    let decoded = ring
                        .peek()
                        .and_then(|bytes| sources.kernel_decoder.decode(bytes, sample));
                    ring.pop();
                    decoded
                }
                (None, None) => sources
                    .notes
                    .pop_front()
                    .map(|(_, record)| Decoded::Other(record)),
            };
            match decoded {
                Some(Decoded::Sample) => {
                    self.other = None;
                    return Some(true);
                }
                Some(Decoded::Other(record)) => {
                    self.other = Some(record);
                    return Some(false);
                }
                Some(Decoded::Overflow) => self.overflowed = true,
                Some(Decoded::Nothing) => {}
                None => self.unreadable += 1,
            }
        }
        sources
            .kernel
            .iter_mut()
            .for_each(|(_, ring)| ring.release());
        sources.bpf.iter_mut().for_each(|(_, ring)| ring.release());
        None
    }

    /// The record that [`Self::advance`] moved to.
    #[inline]
    pub fn current(&self) -> &Record {
        self.other.as_ref().unwrap_or(&self.sample)
    }
}
