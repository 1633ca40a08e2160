//! Names each sample for a format that holds them one by one.

use std::io;

use crate::diagnostic::Diagnostic;
use crate::record::{Header, Record, Sample, Summary};
use crate::symbols::{self, Name, Resolver, StackEntry};

/// A sample with its names.
pub struct NamedSample<'a> {
    pub sample: &'a Sample,
    pub comm: Option<Name>,
    /// Innermost first. Without a recorded stack, just the instruction.
    pub stack: &'a [StackEntry],
}

/// One of the formats. It owns its output.
pub trait SampleWriter {
    /// Starts on a recording, whose names and frames have ids of their own.
    fn begin(&mut self, header: &Header);
    fn sample(&mut self, resolver: &mut Resolver, named: &NamedSample) -> io::Result<()>;
    /// Any other record.
    fn notice(&mut self, _: &Record) {}
    fn finish(self, summary: &Summary) -> io::Result<()>;
}

/// Feeds one recording to a [`SampleWriter`].
pub struct SampleExport<'w, W> {
    resolver: Resolver,
    stack: Vec<StackEntry>,
    writer: &'w mut W,
}

impl<'w, W: SampleWriter> SampleExport<'w, W> {
    pub fn new(header: &Header, symbols: symbols::Options, writer: &'w mut W) -> Self {
        writer.begin(header);
        Self {
            resolver: Resolver::new(header, symbols),
            stack: Vec::new(),
            writer,
        }
    }

    /// Takes the next record. All of them must come through here, in order.
    pub fn add(&mut self, record: &Record) -> io::Result<()> {
        self.resolver.observe(record);
        let Record::Sample(sample) = record else {
            self.writer.notice(record);
            return Ok(());
        };
        self.resolver.charged_stack(sample, &mut self.stack);
        let named = NamedSample {
            sample,
            comm: sample.task.and_then(|task| self.resolver.comm(task)),
            stack: &self.stack,
        };
        self.writer.sample(&mut self.resolver, &named)
    }

    /// Why names are missing. Each reason is given once.
    pub fn take_diagnostics(&mut self) -> Vec<Diagnostic> {
        self.resolver.take_diagnostics()
    }
}
