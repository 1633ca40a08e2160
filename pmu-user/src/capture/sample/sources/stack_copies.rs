//! Copies of the user stack that come apart from their samples.

use crate::record::wire::{Layout, RawRecord};
use crate::record::{Sample, Time};
use crate::sys::{KernelRing, Ring};

/// Two events of one group overflow closer together than this.
const SAME_OVERFLOW_NS: u64 = 10_000_000;
/// No program sends a longer copy.
const MOST_BYTES: u64 = 1 << 20;

/// The pages that one CPU's BPF program has sent for its next sample.
#[derive(Default)]
pub struct StackPages {
    time: Time,
    bytes: Vec<u8>,
}

impl StackPages {
    /// Adds the page at `offset` from the stack pointer. What no page covers reads as zeros.
    pub fn add(&mut self, time: Time, offset: u64, page: &[u8]) -> Option<()> {
        if std::mem::replace(&mut self.time, time) != time {
            self.bytes.clear();
        }
        (offset <= MOST_BYTES).then(|| {
            self.bytes.resize(offset as usize, 0);
            self.bytes.extend_from_slice(page);
        })
    }

    /// Gives them to `sample`, unless they are left from one that was lost.
    #[inline]
    pub fn give(&mut self, sample: &mut Sample) {
        if !self.bytes.is_empty() && sample.time == Some(self.time) {
            std::mem::swap(&mut self.bytes, &mut sample.user_state.stack);
        }
        self.bytes.clear();
    }
}

/// The rings to which samplers' second events write, each just after its sampler.
pub struct CopyRings {
    pub rings: Vec<KernelRing>,
    layout: Layout,
    copy: Sample,
}

impl CopyRings {
    pub fn new(rings: Vec<KernelRing>, layout: Layout) -> Self {
        let copy = Sample::default();
        Self {
            rings,
            layout,
            copy,
        }
    }

    /// Gives `sample` its copy from the ring at this position, unless that had no room for it.
    /// `next` tells the time of the record that follows the sample in its own ring.
    pub fn give(&mut self, ring: usize, sample: &mut Sample, next: impl FnOnce() -> Option<Time>) {
        let is_found = self.take(ring, sample, next).is_some();
        if is_found {
            std::mem::swap(
                &mut sample.user_state.stack,
                &mut self.copy.user_state.stack,
            );
        }
        sample.user_state.lacks_copy = !is_found;
    }

    fn take(
        &mut self,
        ring: usize,
        sample: &Sample,
        next: impl FnOnce() -> Option<Time>,
    ) -> Option<()> {
        let (ring, sampled) = (self.rings.get_mut(ring)?, sample.time?);
        let copied = loop {
            let record = RawRecord::first(ring.peek()?).ok().flatten();
            let record = record.filter(|record| record.is_sample());
            match record.and_then(|record| Some((record, self.layout.time(record)?))) {
                Some((record, time)) if time >= sampled => {
                    (self
                        .layout
                        .decode_sample(record, &mut self.copy, &mut Vec::new()))
                    .ok()?;
                    break time;
                }
                _ => ring.pop(),
            }
        };
        // A later overflow's copy is written after that overflow's own sample.
        let is_its_own = copied.0 - sampled.0 < SAME_OVERFLOW_NS
            && next().is_none_or(|next| copied < next)
            && self.copy.task == sample.task
            && self.copy.user_state.registers == sample.user_state.registers;
        is_its_own.then(|| ring.pop())
    }
}
