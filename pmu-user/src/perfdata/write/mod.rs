//! Writes records as `perf.data`.

mod attr;
mod compress;
mod encode;
mod file;
mod pipe;

use std::fs::File;
use std::io::{self, Seek};

pub(super) use attr::Attr;
use compress::Compressor;
use encode::Encoder;
use file::GrowingFile;
use pipe::Pipe;

use super::description::Description;
use super::features::{self, Feature};
use super::format::{MAX_RECORD_BYTES, Put, invalid, kind};
use crate::error::{During, Result};
use crate::record::{Header, Record};

/// How to write a recording.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// Use perf's pipe format even where the output can seek.
    pub pipe: bool,
    /// Compress, at this level of zstd.
    pub zstd_level: Option<i32>,
}

enum Sink {
    File(GrowingFile<File>),
    Pipe(Pipe),
}

/// Writes a recording. A file is readable at every instant, however its writer ends.
pub struct Writer {
    sink: Sink,
    encoder: Encoder,
    compressor: Option<Compressor>,
    /// Records that the sink does not have yet: together no larger than one may be.
    batch: Vec<u8>,
    /// Where the record that did not fit a batch starts the next.
    spare: Vec<u8>,
    /// Why a batch was lost. Nothing may follow the hole, or the counters' sums would be wrong.
    failure: Option<io::ErrorKind>,
}

/// Records are in time order, so a round may end anywhere.
fn put_round(out: &mut Vec<u8>, misc: u16) {
    out.put_record(kind::FINISHED_ROUND, misc, |_| {});
}

impl Writer {
    /// Writes the header to `out`, which is empty.
    pub fn new(out: File, header: &Header, options: WriteOptions) -> Result<Self> {
        Self::start(out, header, options).during("start the recording")
    }

    fn start(mut out: File, header: &Header, options: WriteOptions) -> io::Result<Self> {
        let attrs = Attr::all(header);
        let compressor = options.zstd_level.map(Compressor::new).transpose()?;
        let mut features = features::describe(header, &attrs);
        features.extend(
            compressor
                .iter()
                .map(|zstd| (Feature::Compressed, zstd.feature())),
        );
        let description = Description::new(header).records()?;
        let appends = rustix::fs::fcntl_getfl(&out)?.contains(rustix::fs::OFlags::APPEND);
        let sink = if options.pipe || appends || out.stream_position().is_err() {
            Sink::Pipe(Pipe::new(out, &attrs, &features, &description)?)
        } else {
            Sink::File(GrowingFile::new(out, &attrs, &features, &description)?)
        };
        Ok(Self {
            sink,
            encoder: Encoder::new(&attrs, header.events.len()),
            compressor,
            batch: Vec::new(),
            spare: Vec::new(),
            failure: None,
        })
    }

    /// Adds a record, which is no older than the one before it.
    #[inline]
    pub fn write(&mut self, record: &Record) -> Result<()> {
        let start = self.batch.len();
        let mut encoded = self.encoder.put(&mut self.batch, record);
        if self.batch.len() - start > MAX_RECORD_BYTES {
            self.batch.truncate(start);
            encoded = Err(invalid(
                "it is larger than the 64 KiB that perf.data allows",
            ));
        }
        encoded.during("write a record")?;
        if self.batch.len() > MAX_RECORD_BYTES {
            self.spare.extend(self.batch.drain(start..));
            let flushed = self.end_round();
            std::mem::swap(&mut self.batch, &mut self.spare);
            flushed?;
        }
        Ok(())
    }

    /// Hands all records so far to the system: they outlive this process.
    pub fn end_round(&mut self) -> Result<()> {
        let flushed = self.flush();
        self.batch.clear();
        self.failure = flushed.as_ref().err().map(io::Error::kind);
        self.explain(flushed)
    }

    /// Marks the recording as whole, and gives its size in bytes.
    pub fn finish(mut self) -> Result<u64> {
        self.end_round()?;
        let finished = match &mut self.sink {
            Sink::File(file) => file.finish(),
            Sink::Pipe(pipe) => pipe.finish(),
        };
        self.explain(finished).map(|()| self.bytes())
    }

    /// The size of what the system has so far.
    pub fn bytes(&self) -> u64 {
        match &self.sink {
            Sink::File(file) => file.bytes(),
            Sink::Pipe(pipe) => pipe.bytes(),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Some(failure) = self.failure {
            return Err(failure.into());
        }
        if self.batch.is_empty() {
            return Ok(());
        }
        if let Some(compressor) = &mut self.compressor {
            compressor.pack(&mut self.batch)?;
        }
        match &mut self.sink {
            Sink::File(file) => file.append(&mut self.batch),
            Sink::Pipe(pipe) => pipe.append(&mut self.batch),
        }
    }

    fn explain(&self, outcome: io::Result<()>) -> Result<()> {
        let kept = indicatif::HumanBytes(self.bytes());
        outcome.during(format_args!(
            "write more of the recording (its first {kept} can be read)"
        ))
    }
}
