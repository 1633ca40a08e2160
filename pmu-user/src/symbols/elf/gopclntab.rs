//! Go's table of functions, which stripping leaves in place. These are the layouts since Go 1.18.

use std::ops::Range;
use std::sync::Arc;

use gimli::{EndianSlice, LittleEndian, Reader};
use object::{Object, ObjectSection, ObjectSymbol};

use super::file::{Elf, section_bytes};

const GO_1_18: u32 = 0xffff_fff0;
const GO_1_20: u32 = 0xffff_fff1;
/// The bits of a function's `funcFlag`.
const TOP_FRAME: u8 = 1;
const SP_WRITE: u8 = 2;

/// The `.gopclntab` of a 64-bit binary.
pub struct Gopclntab {
    bytes: Arc<[u8]>,
    /// The size of the smallest instruction.
    quantum: u64,
    count: usize,
    text: u64,
    /// Where the names, the tables by address and the functions begin in `bytes`.
    names: usize,
    tables: usize,
    functions: usize,
    /// Where a function's record has its flags.
    flags_at: usize,
}

/// One function of a Go program.
pub struct GoFunction<'a> {
    pub addresses: Range<u64>,
    pub name: &'a str,
    /// Go's own tracebacks end here.
    pub is_outermost: bool,
    /// It changes to another stack, so its frame sizes mean nothing.
    pub switches_stacks: bool,
    frame_sizes: &'a [u8],
    quantum: u64,
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl Gopclntab {
    pub fn of(elf: &Elf) -> Option<Self> {
        let sections = [".gopclntab", ".data.rel.ro.gopclntab"];
        let bytes = sections.iter().find_map(|name| section_bytes(elf, name))?;
        let flags_at = match (u32_at(&bytes, 0)?, bytes.get(7)?) {
            (GO_1_18, 8) => 37,
            (GO_1_20, 8) => 41,
            _ => return None,
        };
        let (words, _) = bytes.get(8..72)?.as_chunks();
        let word = |index: usize| u64::from_le_bytes(words[index]);
        let offset = |index| {
            usize::try_from(word(index))
                .ok()
                .filter(|&at| at < bytes.len())
        };
        let mut table = Self {
            quantum: bytes[6].into(),
            count: offset(0)?,
            text: word(2),
            names: offset(3)?,
            tables: offset(6)?,
            functions: offset(7)?,
            flags_at,
            bytes,
        };
        if table.text == 0 {
            table.text = table.find_text(elf)?;
        }
        Some(table)
    }

    /// Where the functions begin, if the header leaves that to the loader.
    fn find_text(&self, elf: &Elf) -> Option<u64> {
        if let Some(symbol) = elf.symbol_by_name("runtime.text") {
            return Some(symbol.address());
        }
        // With C code among them, they could begin anywhere in the section.
        let (text, size) = (elf.section_by_name(".text")?, self.start_of(self.count)?);
        (text.size().abs_diff(size) < 64).then(|| text.address())
    }

    fn start_of(&self, index: usize) -> Option<u64> {
        u32_at(&self.bytes, self.functions + 8 * index).map(u64::from)
    }

    /// All functions, in order. Each has its position, for [`Self::function`].
    pub fn functions(&self) -> impl Iterator<Item = (usize, GoFunction<'_>)> {
        (0..self.count).map_while(|index| Some((index, self.function(index)?)))
    }

    pub fn function(&self, index: usize) -> Option<GoFunction<'_>> {
        let from = |base: usize, offset: u32| self.bytes.get(base + offset as usize..);
        let record = u32_at(&self.bytes, self.functions + 8 * index + 4)?;
        let record = from(self.functions, record)?;
        let name = std::ffi::CStr::from_bytes_until_nul(from(self.names, u32_at(record, 4)?)?);
        let (name, flags) = (name.ok()?.to_str().ok()?, record.get(self.flags_at)?);
        let address = |index| self.text.checked_add(self.start_of(index)?);
        Some(GoFunction {
            addresses: address(index)?..address(index + 1)?,
            name,
            // These two leave their goroutine for good, and it may already run on another thread.
            is_outermost: flags & TOP_FRAME != 0
                || matches!(name, "runtime.mcall" | "runtime.morestack"),
            switches_stacks: flags & SP_WRITE != 0,
            frame_sizes: match u32_at(record, 16)? {
                0 => &[],
                offset => from(self.tables, offset)?,
            },
            quantum: self.quantum,
        })
    }
}

impl GoFunction<'_> {
    /// From which address on the function has moved the stack pointer by how many bytes.
    pub fn frame_sizes(&self) -> impl Iterator<Item = (u64, i64)> {
        let mut pairs = EndianSlice::new(self.frame_sizes, LittleEndian);
        let (mut address, mut size) = (self.addresses.start, -1_i64);
        std::iter::from_fn(move || {
            let zigzag = pairs.read_uleb128().ok().filter(|&change| change != 0)?;
            size = size.checked_add((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())?;
            let length = pairs.read_uleb128().ok()?.checked_mul(self.quantum)?;
            let start = address;
            address = address.checked_add(length)?;
            Some((start, size))
        })
    }
}
