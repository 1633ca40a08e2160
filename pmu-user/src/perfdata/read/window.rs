//! A buffer that slides along a stream of records.

use std::io;

use crate::record::wire::{Malformed, RawRecord};

/// Holds the largest record several times over, yet stays in the CPU's cache.
const BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Window {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Window {
    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// The first record, if all of it is here.
    #[inline]
    pub fn frame(&self) -> Result<Option<RawRecord<'_>>, Malformed> {
        RawRecord::first(self.unread())
    }

    /// Takes up to `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> &[u8] {
        let start = self.start;
        self.start += len.min(self.end - start);
        &self.buffer[start..self.start]
    }

    /// Lets `read` add to the unread bytes, and returns how many it added.
    pub fn refill(
        &mut self,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        self.buffer.resize(BYTES, 0);
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let added = read(&mut self.buffer[self.end..])?;
        self.end += added;
        Ok(added)
    }
}
