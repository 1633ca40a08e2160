//! Source lines and inlined functions.

use std::sync::Arc;

use gimli::{EndianArcSlice, Reader, RunTimeEndian};
use object::Object;

use super::file::{Elf, section_bytes};

/// A binary's debug information, parsed one unit at a time as addresses need it.
pub struct Dwarf(addr2line::Context<EndianArcSlice<RunTimeEndian>>);

/// A function that is running at an address, and the line that it is at.
pub struct Scope<'a> {
    /// Still mangled.
    pub function: Option<String>,
    pub line: Option<(&'a str, u32)>,
}

impl Dwarf {
    pub fn load(elf: &Elf) -> Option<Self> {
        use gimli::SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
        let endian = if elf.is_little_endian() {
            RunTimeEndian::Little
        } else {
            RunTimeEndian::Big
        };
        let sections = gimli::Dwarf::load(|id| {
            let bytes = match id {
                DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes => None,
                _ => section_bytes(elf, id.name()),
            };
            Ok::<_, gimli::Error>(EndianArcSlice::new(
                bytes.unwrap_or_else(|| Arc::new([])),
                endian,
            ))
        });
        sections
            .and_then(addr2line::Context::from_dwarf)
            .ok()
            .map(Self)
    }

    /// The functions at `address`, innermost first. All but the last were inlined.
    pub fn scopes(&self, address: u64) -> Vec<Scope<'_>> {
        let Ok(mut frames) = self.0.find_frames(address).skip_all_loads() else {
            return Vec::new();
        };
        std::iter::from_fn(|| frames.next().ok()?)
            .map(|frame| Scope {
                function: (frame.function)
                    .and_then(|function| Some(function.name.to_string_lossy().ok()?.into_owned())),
                line: frame
                    .location
                    .and_then(|at| at.file.zip(at.line.filter(|&line| line != 0))),
            })
            .collect()
    }
}
