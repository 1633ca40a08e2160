//! `.gnu_debugdata`: a small ELF file of symbols, packed with xz, as Fedora and Android ship it.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::num::NonZeroUsize;

use object::ReadCache;
use rustix::fs::{MemfdFlags, memfd_create};
use xz4rust::{DICT_SIZE_MIN, XzDecoder, XzReader};

use super::file::{Elf, section_bytes};
use super::symtab::Symtabs;

const MOST_BYTES: u64 = 256 << 20;
/// Enough for `xz -9`.
const MOST_DICTIONARY_BYTES: usize = 64 << 20;

pub fn add_symbols(elf: &Elf, symtabs: &mut Symtabs) -> io::Result<()> {
    let Some(packed) = section_bytes(elf, ".gnu_debugdata") else {
        return Ok(());
    };
    let decoder = XzDecoder::in_heap_with_alloc_dict_size(DICT_SIZE_MIN, MOST_DICTIONARY_BYTES);
    let buffer = NonZeroUsize::MIN.saturating_add(1 << 16);
    let bytes = XzReader::new_with_buffer_size_and_decoder(Cursor::new(packed), buffer, decoder);
    let mut file = File::from(memfd_create("debugdata", MemfdFlags::CLOEXEC)?);
    if io::copy(&mut bytes.take(MOST_BYTES), &mut file)? == MOST_BYTES {
        return Err(io::Error::other("it unpacks to more than 256 MiB"));
    }
    symtabs.add(&Elf::parse(&ReadCache::new(&file)).map_err(io::Error::other)?);
    Ok(())
}
