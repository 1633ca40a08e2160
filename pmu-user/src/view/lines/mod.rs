//! Records as lines of text or JSON, for `stream` and `script`.

mod json;
#[cfg(test)]
mod tests;
mod text;
mod tracepoint;

use std::io::{self, Write};

use crate::record::{Header, Record, Sample, Summary};
use crate::symbols::{self, FrameId, Resolver, Site};

use tracepoint::TracepointFormat;

/// Output is handed on in pieces of about this size.
const CHUNK: usize = 64 << 10;

/// How records are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Laid out like `perf script`.
    Text,
    /// One object a line.
    Json,
}

/// Writes records to `out`, which needs no buffer of its own.
pub struct Lines<W> {
    out: W,
    buffer: Vec<u8>,
    scene: Scene,
    style: Box<dyn Style + Send>,
    summary: Summary,
}

/// What a style needs to describe a sample.
struct Scene {
    header: Header,
    resolver: Resolver,
    /// For each event that is a tracepoint.
    tracepoints: Vec<Option<TracepointFormat>>,
    /// The current sample's frames; empty if it was taken without a stack.
    stack: Vec<Site>,
}

/// One of the formats.
trait Style {
    fn sample(&mut self, out: &mut Vec<u8>, scene: &mut Scene, sample: &Sample) -> io::Result<()>;
    /// Any other record. Those that only serve to name things have no line.
    fn notice(&self, out: &mut Vec<u8>, header: &Header, record: &Record) -> io::Result<()>;
    fn summary(&self, out: &mut Vec<u8>, summary: &Summary) -> io::Result<()>;
}

impl<W: Write> Lines<W> {
    pub fn new(header: &Header, format: Format, symbols: symbols::Options, out: W) -> Self {
        let tracepoints = header
            .events
            .iter()
            .map(|event| Some(TracepointFormat::parse(&event.tracepoint.as_ref()?.1)));
        Self {
            out,
            buffer: Vec::with_capacity(2 * CHUNK),
            scene: Scene {
                header: header.clone(),
                resolver: Resolver::new(header, symbols),
                tracepoints: tracepoints.collect(),
                stack: Vec::new(),
            },
            style: match format {
                Format::Text => Box::new(text::Text::new(header)),
                Format::Json => Box::new(json::Json::new(header)),
            },
            summary: Summary::default(),
        }
    }

    /// Takes the next record. All of them must come through here, in order.
    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        let (out, scene) = (&mut self.buffer, &mut self.scene);
        self.summary.add(record);
        scene.resolver.observe(record);
        if let Record::Sample(sample) = record {
            scene.stack.clear();
            if sample.has_stack() {
                scene.resolver.stack(sample, &mut scene.stack);
            }
            self.style.sample(out, scene, sample)?;
        } else {
            self.style.notice(out, &scene.header, record)?;
        }
        if self.buffer.len() >= CHUNK {
            self.flush()?;
        }
        Ok(())
    }

    /// Hands on all lines so far.
    pub fn flush(&mut self) -> io::Result<()> {
        let written = self.out.write_all(&self.buffer);
        self.buffer.clear();
        written.and_then(|()| self.out.flush())
    }

    /// Writes the summary, which is the last line.
    pub fn finish(&mut self) -> io::Result<Summary> {
        self.style.summary(&mut self.buffer, &self.summary)?;
        self.flush().map(|()| self.summary)
    }

    /// Why names are missing. Each reason is given once.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.scene.resolver.take_warnings()
    }
}

impl Scene {
    /// The sample's instruction, in the function whose machine code it is.
    fn instruction(&mut self, sample: &Sample) -> Option<Site> {
        let first = self
            .stack
            .first()
            .copied()
            .filter(|site| Some(site.ip) == sample.ip);
        let site = first.or_else(|| self.resolver.leaf(sample))?;
        Some(Site {
            frame: self.resolver.holder(site.frame),
            ..site
        })
    }

    fn tracepoint(&self, sample: &Sample) -> Option<&TracepointFormat> {
        self.tracepoints
            .get(sample.event.0)?
            .as_ref()
            .filter(|_| !sample.raw.is_empty())
    }
}

/// Text that is made once for each frame or name, and then only copied.
#[derive(Default)]
struct Rendered(Vec<Option<Box<str>>>);

impl Rendered {
    #[inline]
    fn get(&mut self, index: usize, render: impl FnOnce() -> String) -> &[u8] {
        if index >= self.0.len() {
            self.0.resize(index + 1, None);
        }
        self.0[index]
            .get_or_insert_with(|| render().into())
            .as_bytes()
    }

    #[inline]
    fn frame(
        &mut self,
        resolver: &Resolver,
        id: FrameId,
        render: fn(&Resolver, FrameId) -> String,
    ) -> &[u8] {
        self.get(id.index(), || render(resolver, id))
    }
}

/// Appends to a line without the cost of `write!`.
trait Put {
    fn put(&mut self, text: impl AsRef<[u8]>) -> &mut Self;

    fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.put(itoa::Buffer::new().format(number))
    }

    /// With zeros in front, up to `width` digits.
    fn padded(&mut self, number: u64, width: usize) -> &mut Self {
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(number);
        self.put(&b"000000000"[..width.saturating_sub(digits.len())])
            .put(digits)
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn put(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.extend_from_slice(text.as_ref());
        self
    }
}

/// A number's hexadecimal digits after spaces, and where the digits start.
#[inline]
fn hex(mut number: u64) -> ([u8; 16], usize) {
    let (mut text, mut start) = ([b' '; 16], 16);
    while start == 16 || number != 0 {
        start -= 1;
        text[start] = b"0123456789abcdef"[number as usize & 15];
        number >>= 4;
    }
    (text, start)
}
