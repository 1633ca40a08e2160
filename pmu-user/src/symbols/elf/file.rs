//! A parsed ELF file and its sections.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use object::{CompressionFormat, Object, ObjectSection, ReadCache};

/// A parsed file.
pub type Elf<'a> = object::File<'a, &'a ReadCache<&'a File>>;

/// No section is inflated beyond this.
const MAX_SECTION_BYTES: u64 = 4 << 30;

/// How a stripped file names its debug file.
pub struct DebugLink {
    pub name: OsString,
    pub crc: u32,
}

impl DebugLink {
    pub fn of(elf: &Elf) -> Option<Self> {
        let (name, crc) = elf.gnu_debuglink().ok()??;
        let name = OsStr::from_bytes(name).to_owned();
        Some(Self { name, crc })
    }
}

pub fn has_dwarf(elf: &Elf) -> bool {
    elf.section_by_name(".debug_info").is_some()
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
