//! The functions and variables in ELF symbol tables.

use std::ffi::CStr;
use std::ops::Range;

use object::elf::{EM_ARM, SHF_ALLOC, SHF_EXECINSTR, STB_GLOBAL, STB_WEAK};
use object::elf::{STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, STT_OBJECT};
use object::read::elf::{ElfFile, FileHeader, SectionHeader, Sym};
use object::{Object, ObjectSection, ReadRef};

use super::file::Elf;
use super::functions::Functions;
use crate::symbols::table::SymbolTable;

/// A place in code that has a name but no size, as assembly leaves them.
struct Label {
    /// Up to the end of its section.
    addresses: Range<u64>,
    name: String,
    rank: u32,
}

/// The symbols of a binary and its debug files.
#[derive(Default)]
pub struct Symtabs {
    table: SymbolTable,
    labels: Vec<Label>,
    /// How many functions have a name that cannot be read.
    pub unreadable: usize,
}

impl Symtabs {
    pub fn add(&mut self, elf: &Elf) {
        self.unreadable += match elf {
            Elf::Elf32(elf) => collect(elf, &mut self.table, &mut self.labels),
            Elf::Elf64(elf) => collect(elf, &mut self.table, &mut self.labels),
            _ => 0,
        };
    }

    /// A label without a size ends where a symbol or one of `functions` begins.
    pub fn into_table(self, functions: &Functions) -> SymbolTable {
        let Self {
            mut table,
            mut labels,
            ..
        } = self;
        table.sort();
        labels.retain(|label| table.find(label.addresses.start).is_none());
        for Label { addresses, .. } in &mut labels {
            let next = [
                table.next_after(addresses.start),
                functions.next_after(addresses.start),
            ];
            addresses.end = next.into_iter().flatten().fold(addresses.end, u64::min);
        }
        for label in labels {
            table.add(label.addresses, &label.name, label.rank);
        }
        table.sort();
        table
    }
}

fn collect<'a, Header: FileHeader, Data: ReadRef<'a>>(
    elf: &ElfFile<'a, Header, Data>,
    table: &mut SymbolTable,
    labels: &mut Vec<Label>,
) -> usize {
    let mut unreadable = 0;
    let endian = elf.endian();
    let thumb_bit = u64::from(elf.elf_header().e_machine(endian) == EM_ARM);
    for symbols in [elf.elf_symbol_table(), elf.elf_dynamic_symbol_table()] {
        // One read for all of the names; the library would make one for each.
        let strings = elf.section_by_index(symbols.string_section());
        let strings = strings.and_then(|section| section.data()).ok();
        // What does not begin and end with an empty name is not a string table.
        let strings = strings.filter(|bytes| bytes.starts_with(&[0]) && bytes.ends_with(&[0]));
        let strings = strings.unwrap_or_default();
        let mut add = |index, symbol: &Header::Sym| {
            let section = symbols.symbol_section(endian, symbol, index).ok()??;
            let section = elf.elf_section_table().section(section).ok()?;
            let has = |flag: u32| section.sh_flags(endian).into() & u64::from(flag) != 0;
            let offset = symbol.st_name(endian) as usize;
            let name = strings
                .get(offset..)
                .and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
            let name = name.unwrap_or_default().to_string_lossy();
            unreadable +=
                usize::from(name.is_empty() && offset != 0 && symbol.st_type() == STT_FUNC);
            // What follows an @ is a version, and Arm marks code and data with names in $.
            let name = name
                .split('@')
                .next()
                .filter(|name| !name.is_empty() && !name.starts_with('$'))?;
            let (start, size) = (
                symbol.st_value(endian).into(),
                symbol.st_size(endian).into(),
            );
            let start: u64 = match symbol.st_type() {
                STT_FUNC | STT_GNU_IFUNC => start & !thumb_bit,
                STT_OBJECT | STT_NOTYPE if has(SHF_ALLOC) => start,
                _ => return None,
            };
            let rank = rank(name, symbol.st_bind());
            if size > 0 {
                table.add(start..start.saturating_add(size), name, rank);
            } else if has(SHF_EXECINSTR) {
                let end = section
                    .sh_addr(endian)
                    .into()
                    .saturating_add(section.sh_size(endian).into());
                if start < end {
                    labels.push(Label {
                        addresses: start..end,
                        name: name.to_owned(),
                        rank,
                    });
                }
            }
            Some(())
        };
        for (index, symbol) in symbols.enumerate() {
            add(index, symbol);
        }
    }
    unreadable
}

/// Orders aliases as perf does: strong, then global, then few leading underscores, then long.
fn rank(name: &str, binding: u8) -> u32 {
    let strength = match binding {
        STB_WEAK => 0,
        STB_GLOBAL => 2,
        _ => 1,
    };
    let underscores = name
        .bytes()
        .take_while(|&byte| byte == b'_')
        .take(255)
        .count() as u8;
    u32::from_be_bytes([
        0,
        strength,
        u8::MAX - underscores,
        name.len().min(255) as u8,
    ])
}
