//! A recording in the formats of other tools.

mod firefox;
mod folded;
mod parquet;
mod pprof;

use std::borrow::Cow;
use std::io::{self, Write};

use crate::record::{Header, Record, Sample, Summary};
use crate::symbols::{self, FrameId, Name, Resolver, Site};
use crate::view::UNKNOWN;

pub use folded::Weight;

/// What to export to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// JSON for the Firefox Profiler, with a track for each counter
    Firefox,
    /// For `go tool pprof` and profile stores
    Pprof,
    /// A line for each stack, for flame graph tools
    Folded,
    /// A row for each sample, for DuckDB or Spark
    Parquet,
}

/// Turns records into one of the formats.
pub struct Export<'a> {
    resolver: Resolver,
    stack: Vec<Site>,
    summary: Summary,
    exporter: Box<dyn Exporter + 'a>,
}

/// A sample with its names.
struct Named<'a> {
    sample: &'a Sample,
    comm: Option<Name>,
    /// Innermost first. Without a recorded stack, just the instruction.
    stack: &'a [Site],
}

/// One of the formats. It owns its output.
trait Exporter {
    fn sample(&mut self, resolver: &mut Resolver, named: &Named) -> io::Result<()>;
    /// Any other record.
    fn notice(&mut self, _: &Record) {}
    fn finish(self: Box<Self>, resolver: &Resolver, summary: &Summary) -> io::Result<()>;
}

impl<'a> Export<'a> {
    /// `weight` is for folded stacks, which have room for one number only.
    pub fn new(
        header: &'a Header,
        format: Format,
        weight: Weight,
        symbols: symbols::Options,
        out: impl Write + Send + 'a,
    ) -> io::Result<Self> {
        let out = io::BufWriter::new(out);
        Ok(Self {
            resolver: Resolver::new(header, symbols),
            stack: Vec::new(),
            summary: Summary::default(),
            exporter: match format {
                Format::Firefox => Box::new(firefox::Firefox::new(header, out)),
                Format::Pprof => Box::new(pprof::Pprof::new(header, out)),
                Format::Folded => Box::new(folded::Folded::new(header, weight, out)),
                Format::Parquet => Box::new(parquet::Parquet::new(header, out)?),
            },
        })
    }

    /// Takes the next record. All of them must come through here, in order.
    pub fn add(&mut self, record: &Record) -> io::Result<()> {
        self.summary.add(record);
        self.resolver.observe(record);
        let Record::Sample(sample) = record else {
            self.exporter.notice(record);
            return Ok(());
        };
        self.resolver.charged_stack(sample, &mut self.stack);
        let comm = sample.task.and_then(|task| self.resolver.comm(task));
        self.exporter.sample(
            &mut self.resolver,
            &Named {
                sample,
                comm,
                stack: &self.stack,
            },
        )
    }

    /// Why names are missing. Each reason is given once.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.resolver.take_warnings()
    }

    /// Writes what is left.
    pub fn finish(self) -> io::Result<Summary> {
        self.exporter.finish(&self.resolver, &self.summary)?;
        Ok(self.summary)
    }
}

/// A frame's function, or else its library in brackets.
fn label(resolver: &Resolver, id: FrameId) -> Cow<'_, str> {
    let frame = resolver.frame(id);
    match (frame.symbol, frame.library) {
        (Some(name), _) => resolver.text(name).into(),
        (None, Some(library)) => format!(
            "[{}]",
            resolver
                .library(library)
                .file_name()
                .trim_matches(['[', ']'])
        )
        .into(),
        (None, None) => UNKNOWN.into(),
    }
}

#[cfg(test)]
mod tests;
