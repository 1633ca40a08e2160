//! What one ELF file and its debug file say. Files are read, not mapped: they may shrink.

mod dwarf;
mod plt;
mod symtab;

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use object::{CompressionFormat, Object, ObjectSection, ObjectSegment, ReadCache, SegmentFlags};

pub use dwarf::Dwarf;

use super::table::SymbolTable;
use super::unwind::UnwindTable;

/// A parsed file.
pub type Elf<'a> = object::File<'a, &'a ReadCache<&'a File>>;

/// No section is inflated beyond this.
const MAX_SECTION_BYTES: u64 = 4 << 30;

/// The costly parts, which are loaded only when they will be used.
#[derive(Clone, Copy, Debug)]
pub struct Parts {
    pub dwarf: bool,
    pub unwind: bool,
}

/// How a stripped file names its debug file.
pub struct DebugLink<'a> {
    pub name: &'a OsStr,
    pub crc: u32,
}

/// A loaded binary. Its addresses are the file's own, as `objdump` shows them.
pub struct Image {
    segments: Vec<Segment>,
    pub symbols: SymbolTable,
    pub dwarf: Option<Dwarf>,
    pub unwind: Option<UnwindTable>,
}

struct Segment {
    offsets: Range<u64>,
    address: u64,
    executable: bool,
}

impl Image {
    /// Reads `file`, and the debug file that `find_debug` gives if `file` lacks something.
    pub fn load(
        file: &File,
        parts: Parts,
        find_debug: impl FnOnce(Option<&[u8]>, Option<DebugLink>) -> Option<File>,
    ) -> object::Result<Self> {
        let data = ReadCache::new(file);
        let elf = Elf::parse(&data)?;
        let has_dwarf = |elf: &Elf| elf.section_by_name(".debug_info").is_some();
        let stripped = elf.symbol_table().is_none() || !has_dwarf(&elf);
        let link = elf.gnu_debuglink().ok().flatten();
        let link = link.map(|(name, crc)| DebugLink {
            name: OsStr::from_bytes(name),
            crc,
        });
        let debug_file = stripped
            .then(|| find_debug(elf.build_id().ok().flatten(), link))
            .flatten();
        let debug_data = debug_file.as_ref().map(ReadCache::new);
        let debug = debug_data.as_ref().and_then(|data| Elf::parse(data).ok());
        let both = || [Some(&elf), debug.as_ref()].into_iter().flatten();

        let mut symbols = symtab::read(both());
        plt::add_stubs(&elf, &mut symbols);
        Ok(Self {
            segments: elf
                .segments()
                .map(|segment| Segment::new(&segment))
                .collect(),
            symbols,
            dwarf: both()
                .find(|elf| parts.dwarf && has_dwarf(elf))
                .and_then(Dwarf::load),
            unwind: parts
                .unwind
                .then(|| UnwindTable::load(&elf, debug.as_ref()))
                .flatten(),
        })
    }

    /// The address of the byte at `offset` in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self
            .segments
            .iter()
            .find(|segment| segment.offsets.contains(&offset))?;
        Some(segment.address_of(offset))
    }

    /// The address of the start of a mapping of code that covers these offsets.
    pub fn address_of_code(&self, offsets: Range<u64>) -> Option<u64> {
        let overlaps = |other: &Range<u64>| other.start < offsets.end && offsets.start < other.end;
        let mut code = self.segments.iter().filter(|segment| segment.executable);
        Some(
            code.find(|segment| overlaps(&segment.offsets))?
                .address_of(offsets.start),
        )
    }
}

impl Segment {
    fn new<'a>(segment: &impl ObjectSegment<'a>) -> Self {
        let (offset, len) = segment.file_range();
        Self {
            offsets: offset..offset.saturating_add(len),
            address: segment.address(),
            executable: matches!(
                segment.flags(),
                SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_X != 0
            ),
        }
    }

    fn address_of(&self, offset: u64) -> u64 {
        offset
            .wrapping_sub(self.offsets.start)
            .wrapping_add(self.address)
    }
}

/// The addresses of a section.
pub fn addresses<'a>(section: &impl ObjectSection<'a>) -> Range<u64> {
    section.address()..section.address().saturating_add(section.size())
}

/// The bytes of a section, inflated if need be. `None` if it is missing, empty or broken.
pub fn section_bytes(elf: &Elf, name: &str) -> Option<Arc<[u8]>> {
    let stored = elf.section_by_name(name)?.compressed_data().ok()?;
    let inflater: Box<dyn Read> = match stored.format {
        CompressionFormat::None => return (!stored.data.is_empty()).then(|| stored.data.into()),
        CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(stored.data)),
        CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(stored.data).ok()?),
        _ => return None,
    };
    if stored.uncompressed_size > MAX_SECTION_BYTES {
        return None;
    }
    let mut bytes = Vec::new();
    inflater
        .take(stored.uncompressed_size)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(bytes.into())
}
