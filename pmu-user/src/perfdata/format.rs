//! The numbers and building blocks of `perf.data` that the kernel's headers lack.

use std::io;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::record::wire::RawRecord;

/// How every recording starts.
pub const MAGIC: [u8; 8] = *b"PERFILE2";

/// The size of the pipe format's header: the magic, then this number.
pub const PIPE_HEADER_BYTES: u64 = 16;

/// The largest record that we write: one more header still fits a 16-bit size.
pub const MAX_RECORD_BYTES: usize = 65_520;

/// The most bytes in one section of a header.
pub const MAX_SECTION_BYTES: u64 = 32 << 20;

/// The types of the records that perf adds to the kernel's.
pub mod kind {
    pub const ATTR: u32 = 64;
    pub const EVENT_TYPE: u32 = 65;
    pub const TRACING_DATA: u32 = 66;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
    /// No perf comes near this one, so a type above it is not a record.
    pub const LAST: u32 = 255;
}

/// The type of the `EVENT_UPDATE` that names an event.
pub const UPDATE_NAME: u64 = 2;

/// Our mark, in `misc`, on the `FINISHED_ROUND` that ends a whole recording.
pub const MISC_LAST_ROUND: u16 = 1 << 8;

/// The id in a `LOST` of ours that counts side-band records: no event has it.
pub const SIDE_BAND_ID: u64 = 0;

/// A stretch of a file.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Section {
    pub offset: u64,
    pub size: u64,
}

impl Section {
    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}

/// The start of the file format. A table of one [`Section`] for each feature follows the data.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct FileHeader {
    pub magic: [u8; 8],
    pub size: u64,
    /// The size of an entry of `attrs`: an attr, then the section of its ids.
    pub attr_entry_size: u64,
    pub attrs: Section,
    pub data: Section,
    pub unused: Section,
    pub feature_bits: [u64; 4],
}

/// The error for bytes that cannot be read as a recording.
pub fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

/// Appends fields in this machine's byte order.
pub trait Put {
    fn put(&mut self, value: impl IntoBytes + Immutable);
    /// Bytes, then zeros up to a multiple of 8 with the `before` bytes that precede them.
    fn put_padded(&mut self, before: usize, bytes: &[u8]);
    /// Text, then at least one NUL, up to a multiple of 8.
    fn put_text(&mut self, text: &[u8]);
    /// A record. The caller sees to it that its size fits 16 bits.
    fn put_record(&mut self, kind: u32, misc: u16, body: impl FnOnce(&mut Self));
}

impl Put for Vec<u8> {
    #[inline]
    fn put(&mut self, value: impl IntoBytes + Immutable) {
        self.extend_from_slice(value.as_bytes());
    }

    fn put_padded(&mut self, before: usize, bytes: &[u8]) {
        let end = self.len() + (before + bytes.len()).next_multiple_of(8) - before;
        self.extend_from_slice(bytes);
        self.resize(end, 0);
    }

    fn put_text(&mut self, text: &[u8]) {
        self.extend_from_slice(text);
        self.put_padded(text.len(), &[0]);
    }

    #[inline]
    fn put_record(&mut self, kind: u32, misc: u16, body: impl FnOnce(&mut Self)) {
        let start = self.len();
        self.put(kind);
        self.put([misc, 0]);
        body(self);
        let size = (self.len() - start) as u16;
        self[start + 6..start + RawRecord::HEADER_BYTES].copy_from_slice(size.as_bytes());
    }
}
