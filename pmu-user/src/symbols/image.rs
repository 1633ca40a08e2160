//! The tables of one binary, read from it and its debug file.

use std::fs::File;

use object::{Object, ReadCache};

use super::elf::{DebugLink, Dwarf, Elf, Functions, Segments, plt, symtab};
use super::table::SymbolTable;
use super::unwind::UnwindTable;

/// The costly parts, which are loaded only when they will be used.
#[derive(Clone, Copy, Debug)]
pub struct ImageParts {
    pub symbols: bool,
    pub dwarf: bool,
    pub unwind: bool,
}

/// A loaded binary. Its addresses are the file's own, as `objdump` shows them.
pub struct Image {
    pub segments: Segments,
    pub symbols: SymbolTable,
    pub functions: Functions,
    pub dwarf: Option<Dwarf>,
    pub unwind: Option<UnwindTable>,
}

impl Image {
    /// Reads `file`, and the debug file that `find_debug` gives if `file` lacks something.
    pub fn load(
        file: &File,
        parts: ImageParts,
        find_debug: impl FnOnce(Option<&[u8]>, Option<DebugLink>) -> Option<File>,
    ) -> object::Result<Self> {
        let data = ReadCache::new(file);
        let elf = Elf::parse(&data)?;
        let has_dwarf = |elf: &Elf| elf.section_by_name(".debug_info").is_some();
        let stripped = elf.symbol_table().is_none() || !has_dwarf(&elf);
        let link = DebugLink::of(&elf);
        let debug_file = stripped
            .then(|| find_debug(elf.build_id().ok().flatten(), link))
            .flatten();
        let debug_data = debug_file.as_ref().map(ReadCache::new);
        let debug = debug_data.as_ref().and_then(|data| Elf::parse(data).ok());
        let both = || [Some(&elf), debug.as_ref()].into_iter().flatten();

        let (mut symbols, mut functions) = (SymbolTable::default(), None);
        if parts.symbols {
            symbols = symtab::read(both());
            plt::add_stubs(&elf, &mut symbols);
            if both().all(|elf| elf.symbol_table().is_none()) {
                functions = Functions::of(&elf);
            }
        }
        Ok(Self {
            segments: Segments::of(&elf),
            symbols,
            functions: functions.unwrap_or_default(),
            dwarf: both()
                .find(|elf| parts.dwarf && has_dwarf(elf))
                .and_then(Dwarf::load),
            unwind: parts
                .unwind
                .then(|| UnwindTable::load(&elf, debug.as_ref()))
                .flatten(),
        })
    }
}
