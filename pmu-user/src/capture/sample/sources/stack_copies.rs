//! Copies of the user stack that come apart from their samples.

use crate::record::{Sample, Time};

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

/// Gives `sample` the longer stack of `copy`, if both come from one overflow.
pub fn take_longer(sample: &mut Sample, copy: &mut Sample) {
    let (short, long) = (&mut sample.user_state, &mut copy.user_state);
    let apart = sample
        .time
        .zip(copy.time)
        .map(|(one, other)| one.0.abs_diff(other.0));
    if apart.is_some_and(|apart| apart < SAME_OVERFLOW_NS)
        && sample.task == copy.task
        && short.registers == long.registers
        && long.stack.starts_with(&short.stack)
    {
        std::mem::swap(&mut short.stack, &mut long.stack);
        long.clear();
    }
}
