//! Puts perf's records, which come a ring at a time, in time order.
//!
//! When a round ends, nothing that is still to come is older than the newest record of the round
//! before it. So all of that earlier round can go, and two buffers taken in turn hold the rest.

use crate::perfdata::format::Put;
use crate::record::Time;
use crate::record::wire::RawRecord;

/// A round is ended for the recorder once its records and their index are this large.
pub const MAX_ROUND_BYTES: usize = 64 << 20;

struct Entry {
    time: Time,
    offset: u32,
    buffer: u8,
}

#[derive(Default)]
pub struct Sorter {
    buffers: [Vec<u8>; 2],
    /// The buffer of the round that is being read.
    current: u8,
    round_bytes: usize,
    entries: Vec<Entry>,
    /// The entries that are sorted and may go.
    ready: std::ops::Range<usize>,
    newest: Time,
    newest_before_round: Time,
    /// The newest time that was let go only because a round was too large.
    forced_past: Time,
    /// Whether that put records out of order.
    pub misordered: bool,
}

impl Sorter {
    pub fn newest(&self) -> Time {
        self.newest
    }

    /// Queues a record. None may be ready.
    #[inline]
    pub fn push(&mut self, time: Time, frame: RawRecord) {
        let buffer = &mut self.buffers[usize::from(self.current)];
        if self.round_bytes == 0 {
            buffer.clear();
        }
        self.entries.push(Entry {
            time,
            offset: buffer.len() as u32,
            buffer: self.current,
        });
        buffer.put_record(frame.kind, frame.misc, |out| {
            out.extend_from_slice(frame.body)
        });
        self.newest = self.newest.max(time);
        self.misordered |= time < self.forced_past;
        self.round_bytes += frame.size() + size_of::<Entry>();
        if self.round_bytes > MAX_ROUND_BYTES {
            self.forced_past = self.newest_before_round;
            self.end_round();
        }
    }

    /// Lets go what no later record can precede. None may be ready.
    pub fn end_round(&mut self) {
        if self.round_bytes > 0 {
            self.release();
        }
    }

    fn release(&mut self) {
        self.entries.drain(..self.ready.end);
        self.entries.sort_by_key(|entry| entry.time);
        let limit = self.newest_before_round;
        self.ready = 0..self.entries.partition_point(|entry| entry.time <= limit);
        self.newest_before_round = self.newest;
        self.current ^= 1;
        self.round_bytes = 0;
    }

    /// Lets go all that is left.
    pub fn finish(&mut self) {
        self.newest_before_round = self.newest;
        self.release();
    }

    #[inline]
    pub fn pop(&mut self) -> Option<RawRecord<'_>> {
        let entry = &self.entries[self.ready.next()?];
        let buffer = &self.buffers[usize::from(entry.buffer)];
        RawRecord::first(&buffer[entry.offset as usize..]).ok()?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With no rounds at all, two of the largest are held at most, and disorder beyond them shows.
    #[test]
    fn memory_is_bounded_without_rounds() {
        let frame = RawRecord {
            kind: 9,
            misc: 0,
            body: &[0; 60_000],
        };
        let (mut sorter, mut held) = (Sorter::default(), 0);
        for time in 1..3000 {
            sorter.push(Time(time), frame);
            held += frame.size();
            while let Some(frame) = sorter.pop() {
                held -= frame.size();
            }
            assert!(held <= 2 * (MAX_ROUND_BYTES + frame.size()) && !sorter.misordered);
        }
        sorter.push(Time(1), frame);
        assert!(sorter.misordered);
    }
}
