//! The file format, grown so that it is whole after every single write.
//!
//! perf looks for the table of features right after the data, which is where the next records
//! belong. So the features' bodies come before the data, and only their small table moves. While
//! it does, the `FINISHED_ROUND` that ends the data is stretched over the new records, to hide them:
//!
//! 1. Write the new records, except those bytes where the table is, then a round and a new table.
//! 2. Stretch the old round. It now reaches past the end of the data, which readers allow.
//! 3. Move the end of the data to the new table.
//! 4. Write the rest of the records over the old table.
//! 5. Shrink the old round.
//!
//! Steps 2, 3 and 5 write one aligned word, which a signal cannot split. Only step 1 needs space.

use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use zerocopy::IntoBytes;

use super::attr::Attr;
use super::put_round;
use crate::perfdata::features::Features;
use crate::perfdata::format::{FileHeader, MAGIC, MISC_LAST_ROUND, Put, Section};
use crate::record::wire::Frame;

const ROUND_BYTES: usize = Frame::HEADER_BYTES;

pub struct GrowingFile<F> {
    file: F,
    data: Section,
    table: Vec<u8>,
}

impl<F: FileExt> GrowingFile<F> {
    /// Writes a whole recording that has only the records of `description`.
    pub fn new(
        file: F,
        attrs: &[Attr],
        features: &Features,
        description: &[u8],
    ) -> io::Result<Self> {
        let mut header = FileHeader {
            magic: MAGIC,
            size: size_of::<FileHeader>() as u64,
            attr_entry_size: (Attr::BYTES + size_of::<Section>()) as u64,
            ..FileHeader::default()
        };
        let mut out = header.as_bytes().to_vec();
        let ids: Vec<_> = (attrs.iter())
            .map(|attr| section(&mut out, |out| out.put(attr.id)))
            .collect();
        header.attrs = section(&mut out, |out| {
            for (attr, ids) in attrs.iter().zip(ids) {
                attr.put(out);
                out.put(ids);
            }
        });
        let mut table = Vec::new();
        for (&feature, body) in features {
            header.feature_bits[0] |= 1 << feature as u32;
            table.put(section(&mut out, |out| out.extend_from_slice(body)));
        }
        header.data = section(&mut out, |out| {
            out.extend_from_slice(description);
            put_round(out, 0);
        });
        out.extend_from_slice(&table);
        out[..size_of::<FileHeader>()].copy_from_slice(header.as_bytes());
        file.write_all_at(&out, 0)?;
        let data = header.data;
        Ok(Self { file, data, table })
    }

    /// Adds records that together are no larger than one may be. `records` is used as scratch.
    pub fn append(&mut self, records: &mut Vec<u8>) -> io::Result<()> {
        // The new table must not overlap the old one.
        while records.len() < self.table.len() {
            put_round(records, 0);
        }
        let (end, added) = (self.data.end(), records.len() + ROUND_BYTES);
        put_round(records, 0);
        records.extend_from_slice(&self.table);
        let (over_table, beyond) = records.split_at(self.table.len());
        let size = self.data.size + added as u64;
        let size_at = offset_of!(FileHeader, data) + offset_of!(Section, size);
        self.file
            .write_all_at(beyond, end + over_table.len() as u64)?;
        self.set_last_round(0, added)?;
        self.file.write_all_at(size.as_bytes(), size_at as u64)?;
        self.file.write_all_at(over_table, end)?;
        self.set_last_round(0, ROUND_BYTES)?;
        self.data.size = size;
        Ok(())
    }

    /// Marks the recording as whole.
    pub fn finish(&mut self) -> io::Result<()> {
        self.set_last_round(MISC_LAST_ROUND, ROUND_BYTES)
    }

    pub fn bytes(&self) -> u64 {
        self.data.end() + self.table.len() as u64
    }

    fn set_last_round(&self, misc: u16, size: usize) -> io::Result<()> {
        let word = [misc, size as u16];
        let offset = self.data.end() - size_of_val(&word) as u64;
        self.file.write_all_at(word.as_bytes(), offset)
    }
}

/// Where the bytes of `put` went. They start at a multiple of 8.
fn section(out: &mut Vec<u8>, put: impl FnOnce(&mut Vec<u8>)) -> Section {
    let offset = out.len().next_multiple_of(8);
    out.resize(offset, 0);
    put(out);
    Section {
        offset: offset as u64,
        size: (out.len() - offset) as u64,
    }
}
