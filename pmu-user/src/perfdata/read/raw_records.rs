//! Cuts the data of a recording into records, in the order of the file.

use std::fs::File;
use std::io::{self, Read, Take, Write};

use super::unpack::{Progress, Unpacker};
use super::window::Window;
use crate::perfdata::format::{invalid, kind};
use crate::record::wire::{Cursor, Malformed, RawRecord};

/// Why there are no more records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Whole,
    Truncated,
    Corrupt,
}

pub struct RawRecords {
    input: Take<File>,
    /// Whether a header says how long the data is.
    sized: bool,
    /// The offset in the file up to which `plain` has been filled.
    filled: u64,
    plain: Window,
    unpacker: Option<Unpacker>,
    pub end: Option<End>,
}

/// The next record's size, and whether it came out of a compressed one.
type Found = (usize, bool);

fn whole_frame(window: &Window) -> Result<Option<RawRecord<'_>>, Malformed> {
    match window.frame()? {
        Some(frame) if !(1..=kind::LAST).contains(&frame.kind) => Err(Malformed),
        frame => Ok(frame),
    }
}

fn is_compressed(frame: RawRecord) -> bool {
    matches!(frame.kind, kind::COMPRESSED | kind::COMPRESSED2)
}

impl RawRecords {
    /// Reads `file`, which stands at `offset`, for `size` bytes or else to its end.
    pub fn new(file: File, offset: u64, size: Option<u64>) -> Self {
        Self {
            input: file.take(size.unwrap_or(u64::MAX)),
            sized: size.is_some(),
            filled: offset,
            plain: Window::default(),
            unpacker: None,
            end: None,
        }
    }

    /// The offset in the file of the first byte that has not been used.
    pub fn position(&self) -> u64 {
        self.filled - self.plain.unread().len() as u64
    }

    /// The next record if `wanted` accepts it. If not, it stays the next.
    #[inline]
    pub fn next_if(
        &mut self,
        wanted: impl FnOnce(RawRecord) -> bool,
    ) -> io::Result<Option<RawRecord<'_>>> {
        let Some((size, packed)) = self.find()? else {
            return Ok(None);
        };
        let window = match &mut self.unpacker {
            Some(unpacker) if packed => &mut unpacker.unpacked,
            _ => &mut self.plain,
        };
        if !window.frame().ok().flatten().is_some_and(wanted) {
            return Ok(None);
        }
        Ok(RawRecord::first(window.take(size)).ok().flatten())
    }

    #[inline]
    pub fn next(&mut self) -> io::Result<Option<RawRecord<'_>>> {
        self.next_if(|_| true)
    }

    /// The bytes that follow a record of some kinds, uncounted by its size.
    #[inline]
    pub fn payload_size(frame: RawRecord) -> u64 {
        let mut body = Cursor(frame.body);
        match frame.kind {
            kind::TRACING_DATA => body.u32().map_or(0, u64::from),
            kind::AUXTRACE => body.u64().unwrap_or(0),
            _ => 0,
        }
    }

    /// Moves the payload of the last record to `out`.
    pub fn copy_payload(&mut self, mut size: u64, out: &mut impl Write) -> io::Result<()> {
        while size > 0 {
            if self.plain.unread().is_empty() && !self.refill()? {
                self.end = Some(End::Truncated);
                break;
            }
            let piece = self.plain.take(size.try_into().unwrap_or(usize::MAX));
            size -= piece.len() as u64;
            out.write_all(piece)?;
        }
        Ok(())
    }

    #[inline]
    fn find(&mut self) -> io::Result<Option<Found>> {
        while self.end.is_none() {
            if let Some(unpacker) = &mut self.unpacker {
                let progress = match whole_frame(&unpacker.unpacked) {
                    Ok(Some(frame)) if is_compressed(frame) => {
                        return Err(invalid(
                            "it nests compressed records, past the limit of one level",
                        ));
                    }
                    Ok(Some(frame)) => return Ok(Some((frame.size(), true))),
                    Ok(None) => unpacker.unpack_more()?,
                    Err(Malformed) => Progress::Corrupt,
                };
                match progress {
                    Progress::Some => continue,
                    Progress::NeedsInput => {}
                    Progress::Corrupt => break,
                }
            }
            match whole_frame(&self.plain) {
                Ok(Some(frame)) if is_compressed(frame) => {
                    let unpacker = match &mut self.unpacker {
                        Some(unpacker) => unpacker,
                        none => none.insert(Unpacker::new()?),
                    };
                    if unpacker.feed(frame).is_err() {
                        break;
                    }
                    self.plain.take(frame.size());
                }
                Ok(Some(frame)) => return Ok(Some((frame.size(), false))),
                Ok(None) => {
                    if !self.refill()? {
                        self.end = Some(self.end_of_input());
                    }
                }
                Err(Malformed) => break,
            }
        }
        self.end.get_or_insert(End::Corrupt);
        Ok(None)
    }

    fn refill(&mut self) -> io::Result<bool> {
        let added = self.plain.refill(|room| self.input.read(room))?;
        self.filled += added as u64;
        Ok(added > 0)
    }

    fn end_of_input(&self) -> End {
        let packed_rest = |unpacker: &Unpacker| !unpacker.unpacked.unread().is_empty();
        let cut = (self.sized && self.input.limit() > 0)
            || !self.plain.unread().is_empty()
            || self.unpacker.as_ref().is_some_and(packed_rest);
        if cut { End::Truncated } else { End::Whole }
    }
}
