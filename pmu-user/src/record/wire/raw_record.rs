//! The header that every record starts with.

use perf_event_open_sys::bindings as abi;

use super::{Cursor, Malformed};
use crate::record::Mode;

/// One record, not yet decoded.
#[derive(Clone, Copy, Debug)]
pub struct RawRecord<'a> {
    /// One of `PERF_RECORD_*`.
    pub kind: u32,
    pub misc: u16,
    /// What follows the header.
    pub body: &'a [u8],
}

impl<'a> RawRecord<'a> {
    pub const HEADER_BYTES: usize = 8;

    /// The record that `bytes` starts with. `None` if only a part of it is there.
    #[inline]
    pub fn first(bytes: &'a [u8]) -> Result<Option<Self>, Malformed> {
        let Some((header, rest)) = bytes.split_at_checked(Self::HEADER_BYTES) else {
            return Ok(None);
        };
        let mut header = Cursor(header);
        let (kind, misc, size) = (header.u32()?, header.u16()?, header.u16()?);
        let len = usize::from(size)
            .checked_sub(Self::HEADER_BYTES)
            .ok_or(Malformed)?;
        Ok(rest.get(..len).map(|body| Self { kind, misc, body }))
    }

    /// The record's length, with its header.
    #[inline]
    pub fn size(&self) -> usize {
        Self::HEADER_BYTES + self.body.len()
    }

    #[inline]
    pub fn is_sample(&self) -> bool {
        self.kind == abi::PERF_RECORD_SAMPLE
    }

    /// Whether one of the `PERF_RECORD_MISC_*` flags is set.
    pub fn has(&self, flag: u32) -> bool {
        u32::from(self.misc) & flag != 0
    }

    #[inline]
    pub fn mode(&self) -> Mode {
        match u32::from(self.misc) & abi::PERF_RECORD_MISC_CPUMODE_MASK {
            abi::PERF_RECORD_MISC_CPUMODE_UNKNOWN => Mode::Unknown,
            abi::PERF_RECORD_MISC_KERNEL => Mode::Kernel,
            abi::PERF_RECORD_MISC_USER => Mode::User,
            _ => Mode::Virtual,
        }
    }
}
