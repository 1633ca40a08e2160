//! The reading ends of the two kinds of ring. Both lend a record in place, and give space back
//! to the kernel in batches.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering};

use memmap2::MmapRaw;
use rustix::param::page_size;

use super::PerfEvent;
use super::memory::{CACHE_LINE, prefetch};
use super::shared::{map, word};

/// A queue of records from the kernel.
pub trait Ring: AsFd {
    /// The oldest whole record.
    fn peek(&mut self) -> Option<&[u8]>;
    /// Drops the record that `peek` last gave.
    fn pop(&mut self);
    /// Gives the space of dropped records back.
    fn release(&mut self);
}

/// How far a ring has been read. Positions only grow.
#[derive(Debug, Default)]
struct Cursor {
    /// The start of the oldest record.
    position: u64,
    /// Its end, once it has been peeked at.
    next: u64,
    /// The writer's position when it was last looked at: each look costs the writer a cache miss.
    limit: u64,
    released: u64,
}

impl Cursor {
    /// Moves on, and says whether enough space has gathered to be worth releasing.
    fn pop(&mut self, ring_size: usize) -> bool {
        self.position = self.next;
        self.position - self.released >= ring_size as u64 / 16
    }
}

/// A `BPF_MAP_TYPE_RINGBUF`.
#[derive(Debug)]
pub struct BpfRing {
    fd: OwnedFd,
    size: usize,
    consumer: MmapRaw,
    /// The producer's page, then the data twice over, so that no record wraps.
    producer: MmapRaw,
    data_offset: usize,
    cursor: Cursor,
}

impl BpfRing {
    const HEADER: usize = 8;
    const BUSY: u32 = 1 << 31;
    const DISCARDED: u32 = 1 << 30;
    /// The CPU itself fetches ahead in a longer record.
    const MOST_PREFETCHED: u64 = 512;

    /// Maps a new ring of `size` bytes.
    pub fn map(fd: OwnedFd, size: usize) -> io::Result<Self> {
        let page = page_size();
        Ok(Self {
            consumer: map(fd.as_fd(), 0, page, true)?,
            producer: map(fd.as_fd(), page, page + 2 * size, false)?,
            data_offset: page,
            fd,
            size,
            cursor: Cursor::default(),
        })
    }

    /// Fetches the record that `peek` last gave, and the start of the next. By its turn in the
    /// merge, hundreds of other rings have pushed it out of the cache, and its page out of the TLB.
    #[inline]
    pub fn prefetch(&self) {
        let Cursor {
            position,
            next,
            limit,
            ..
        } = self.cursor;
        let end = limit.min(next.min(position + Self::MOST_PREFETCHED) + 2 * CACHE_LINE as u64);
        for ahead in (position..end).step_by(CACHE_LINE) {
            let offset = self.data_offset + (ahead as usize & (self.size - 1));
            prefetch(self.producer.as_ptr().wrapping_add(offset));
        }
    }
}

impl Ring for BpfRing {
    fn peek(&mut self) -> Option<&[u8]> {
        let cursor = &mut self.cursor;
        loop {
            if cursor.position == cursor.limit {
                cursor.limit = word(&self.producer, 0).load(Ordering::Acquire);
                (cursor.position != cursor.limit).then_some(())?;
            }
            let offset = self.data_offset + (cursor.position as usize & (self.size - 1));
            // SAFETY: `offset` lies in the first copy of the data.
            let start = unsafe { self.producer.as_mut_ptr().add(offset) };
            // SAFETY: records are 8-aligned, and the kernel changes their header atomically.
            let header = unsafe { AtomicU32::from_ptr(start.cast()) }.load(Ordering::Acquire);
            (header & Self::BUSY == 0).then_some(())?;
            let len = ((header & !Self::DISCARDED) as usize).min(self.size - Self::HEADER);
            cursor.next = cursor.position + (Self::HEADER + len).next_multiple_of(8) as u64;
            if header & Self::DISCARDED == 0 {
                // SAFETY: the record ends within the second copy, and the kernel leaves it alone
                // until it is released, which the borrow of `self` prevents.
                return Some(unsafe { std::slice::from_raw_parts(start.add(Self::HEADER), len) });
            }
            cursor.position = cursor.next;
        }
    }

    fn pop(&mut self) {
        if self.cursor.pop(self.size) {
            self.release();
        }
    }

    fn release(&mut self) {
        self.cursor.released = self.cursor.position;
        word(&self.consumer, 0).store(self.cursor.position, Ordering::SeqCst);
    }
}

impl AsFd for BpfRing {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// The ring of a perf event.
#[derive(Debug)]
pub struct KernelRing {
    fd: OwnedFd,
    size: usize,
    /// The control page, then the data.
    memory: MmapRaw,
    cursor: Cursor,
    /// Holds a record that wraps around the end.
    joined: bytes::BytesMut,
    /// The first position at which a record may have found no room.
    full_at: Option<u64>,
}

impl KernelRing {
    const DATA_HEAD: usize = 1024;
    const DATA_TAIL: usize = 1032;
    /// A side-band record with the longest path.
    const LONGEST_SIDE_BAND: usize = 4096 + 256;

    /// Gives `event` a ring of `size` bytes, a power of two.
    pub fn map(event: &PerfEvent, size: usize) -> io::Result<Self> {
        Ok(Self {
            memory: map(event.as_fd(), 0, page_size() + size, true)?,
            fd: event.as_fd().try_clone_to_owned()?,
            size,
            cursor: Cursor::default(),
            joined: bytes::BytesMut::new(),
            full_at: None,
        })
    }

    /// If the ring has been full since the last call: what `read` makes of the last record before
    /// that, unless it has been dropped.
    pub fn take_full<T>(&mut self, read: impl Fn(&[u8]) -> Option<T>) -> Option<Option<T>> {
        self.note_if_full(self.cursor.released);
        let (full_at, start, mut last) = (self.full_at.take()?, self.cursor.position, None);
        while let Some(found) = self.peek().map(&read)
            && self.cursor.next <= full_at
        {
            (last, self.cursor.position) = (found, self.cursor.next);
        }
        self.cursor.position = start;
        Some(last)
    }

    fn note_if_full(&mut self, tail: u64) {
        let brim = tail + (self.size - Self::LONGEST_SIDE_BAND.min(self.size / 2)) as u64;
        if word(&self.memory, Self::DATA_HEAD).load(Ordering::SeqCst) >= brim {
            self.full_at.get_or_insert(brim);
        }
    }

    /// Written bytes from `position` on, up to the end of the ring.
    fn written(memory: &MmapRaw, size: usize, position: u64, len: usize) -> &[u8] {
        let offset = position as usize & (size - 1);
        // SAFETY: the range lies in the data, and callers ask only for what is between tail and
        // head, which the kernel leaves alone.
        unsafe {
            std::slice::from_raw_parts(
                memory.as_ptr().add(memory.len() - size + offset),
                len.min(size - offset),
            )
        }
    }
}

impl Ring for KernelRing {
    fn peek(&mut self) -> Option<&[u8]> {
        let cursor = &mut self.cursor;
        if cursor.position == cursor.limit {
            cursor.limit = word(&self.memory, Self::DATA_HEAD).load(Ordering::Acquire);
            (cursor.position != cursor.limit).then_some(())?;
        }
        let header = Self::written(&self.memory, self.size, cursor.position, 8);
        let len = usize::from(u16::from_ne_bytes(*header.last_chunk()?)).max(header.len());
        cursor.next = cursor.position + len as u64;
        let first = Self::written(&self.memory, self.size, cursor.position, len);
        if first.len() == len {
            return Some(first);
        }
        self.joined.clear();
        self.joined.extend_from_slice(first);
        self.joined
            .extend_from_slice(Self::written(&self.memory, self.size, 0, len - first.len()));
        Some(&self.joined)
    }

    fn pop(&mut self) {
        if self.cursor.pop(self.size) {
            self.release();
        }
    }

    fn release(&mut self) {
        let tail = std::mem::replace(&mut self.cursor.released, self.cursor.position);
        word(&self.memory, Self::DATA_TAIL).store(self.cursor.position, Ordering::SeqCst);
        self.note_if_full(tail);
    }
}

impl AsFd for KernelRing {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
