//! Unpacks perf's compressed records, which are pieces of one zstd stream cut anywhere.

use std::io;

use zstd::stream::raw::{Decoder, Operation};

use super::window::Window;
use crate::perfdata::format::{invalid, kind};
use crate::record::wire::{Cursor, Malformed, RawRecord};

/// A recording may unpack to this many bytes, and [`MAX_RATIO`] more for each that is packed.
const FREE_BYTES: u64 = 16 << 20;
const MAX_RATIO: u64 = 2048;

pub struct Unpacker {
    zstd: Decoder<'static>,
    packed: Vec<u8>,
    consumed: usize,
    allowance: u64,
    pub unpacked: Window,
}

/// What came of unpacking more.
pub enum Progress {
    Some,
    NeedsInput,
    Corrupt,
}

impl Unpacker {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            zstd: Decoder::new()?,
            packed: Vec::new(),
            consumed: 0,
            allowance: FREE_BYTES,
            unpacked: Window::default(),
        })
    }

    /// Takes the next compressed record, once the last is used up.
    pub fn feed(&mut self, frame: RawRecord) -> Result<(), Malformed> {
        let mut body = Cursor(frame.body);
        let len = body.u64_if(frame.kind == kind::COMPRESSED2)?;
        let packed = len.map_or(Ok(body.0), |len| body.bytes(len))?;
        packed.clone_into(&mut self.packed);
        self.consumed = 0;
        self.allowance = self
            .allowance
            .saturating_add(packed.len() as u64 * MAX_RATIO);
        Ok(())
    }

    pub fn unpack_more(&mut self) -> io::Result<Progress> {
        let before = self.consumed;
        let Ok(added) = self.unpacked.refill(|room| {
            let status = self.zstd.run_on_buffers(&self.packed[before..], room)?;
            self.consumed += status.bytes_read;
            Ok(status.bytes_written)
        }) else {
            return Ok(Progress::Corrupt);
        };
        self.allowance = self.allowance.checked_sub(added as u64).ok_or_else(|| {
            invalid(format!(
                "it unpacks to more than the limit of {MAX_RATIO} times its size"
            ))
        })?;
        Ok(match added == 0 && self.consumed == before {
            true => Progress::NeedsInput,
            false => Progress::Some,
        })
    }
}
