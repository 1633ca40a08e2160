//! Packs records into perf's `COMPRESSED`.

use std::io;

use crate::perfdata::format::{Put, kind};
use crate::record::wire::RawRecord;

/// The magic of a zstd frame that decoders pass over.
const SKIPPABLE_FRAME: u32 = 0x184d_2a50;

/// The buffer that perf is told to unpack a record into.
const UNPACKED_BYTES: u32 = 256 << 10;

/// Makes a zstd frame of each batch, so that the file can end after any of them.
pub struct Compressor {
    zstd: zstd::bulk::Compressor<'static>,
    level: i32,
    frame: Vec<u8>,
}

impl Compressor {
    pub fn new(level: i32) -> io::Result<Self> {
        Ok(Self {
            zstd: zstd::bulk::Compressor::new(level)?,
            level,
            frame: Vec::with_capacity(UNPACKED_BYTES as usize),
        })
    }

    /// The body of the feature that announces compression.
    pub fn feature(&self) -> Vec<u8> {
        let (version, zstd, unknown_ratio) = (0, 1, 0);
        let mut body = Vec::new();
        body.put([
            version,
            zstd,
            self.level as u32,
            unknown_ratio,
            UNPACKED_BYTES,
        ]);
        body
    }

    /// Replaces `records` with one that holds them all, unless that would be no smaller.
    pub fn pack(&mut self, records: &mut Vec<u8>) -> io::Result<()> {
        let len = self.zstd.compress_to_buffer(records, &mut self.frame)?;
        // The record has no length of its own for the frame, so zstd must skip the padding.
        let padding = len.next_multiple_of(8) - len;
        if RawRecord::HEADER_BYTES + 8 + padding + len < records.len() {
            records.clear();
            records.put_record(kind::COMPRESSED, 0, |out| {
                out.put([SKIPPABLE_FRAME, padding as u32]);
                out.put_padded(len, &[]);
                out.extend_from_slice(&self.frame);
            });
        }
        Ok(())
    }
}
