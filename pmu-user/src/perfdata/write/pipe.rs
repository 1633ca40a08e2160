//! The pipe format, in which the header is records too.

use std::fs::File;
use std::io::{self, Write};

use super::attr::Attr;
use super::round::put_round;
use crate::perfdata::features::{Feature, Features};
use crate::perfdata::format::{
    MAGIC, MAX_RECORD_BYTES, MISC_LAST_ROUND, PIPE_HEADER_BYTES, Put, UPDATE_NAME, kind,
};

pub struct Pipe {
    out: File,
    bytes: u64,
}

impl Pipe {
    pub fn new(
        out: File,
        attrs: &[Attr],
        features: &Features,
        description: &[u8],
    ) -> io::Result<Self> {
        let mut start = MAGIC.to_vec();
        start.put(PIPE_HEADER_BYTES);
        for attr in attrs {
            start.put_record(kind::ATTR, 0, |out| {
                attr.put(out);
                out.put(attr.id);
            });
            start.put_record(kind::EVENT_UPDATE, 0, |out| {
                out.put([UPDATE_NAME, attr.id]);
                out.put_text(attr.info.name.as_bytes());
            });
        }
        for (&feature, body) in features {
            let padded = body.len().next_multiple_of(8);
            if feature == Feature::TracingData {
                start.put_record(kind::TRACING_DATA, 0, |out| out.put([padded as u32, 0]));
                start.put_padded(0, body);
            } else if padded + 16 <= MAX_RECORD_BYTES {
                // What is left out is a huge command line, or is said in other records as well.
                start.put_record(kind::FEATURE, 0, |out| {
                    out.put(feature as u64);
                    out.put_padded(0, body);
                });
            }
        }
        start.extend_from_slice(description);
        let mut pipe = Self { out, bytes: 0 };
        pipe.append(&mut start)?;
        Ok(pipe)
    }

    /// Adds records. `records` is used as scratch.
    pub fn append(&mut self, records: &mut Vec<u8>) -> io::Result<()> {
        put_round(records, 0);
        self.send(records)
    }

    /// Marks the recording as whole.
    pub fn finish(&mut self) -> io::Result<()> {
        let mut round = Vec::new();
        put_round(&mut round, MISC_LAST_ROUND);
        self.send(&round)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes)?;
        self.bytes += bytes.len() as u64;
        Ok(())
    }
}
