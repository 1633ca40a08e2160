//! A profile's strings, mappings, functions and locations, each added once.

use rustc_hash::FxHashMap;

use super::proto::{Function, Line, Location, Mapping, Profile};
use crate::record::BuildId;
use crate::symbols::{FrameId, LibraryId, Resolver, Site};
use crate::view::export::label;
use crate::view::printable;

/// A profile, and what is in it so far. Ids count from 1.
#[derive(Default)]
pub struct Tables {
    pub profile: Profile,
    strings: FxHashMap<String, u64>,
    mappings: FxHashMap<LibraryId, u64>,
    functions: FxHashMap<(u64, u64), u64>,
    locations: FxHashMap<FrameId, u64>,
}

impl Tables {
    pub fn new() -> Self {
        let mut tables = Self::default();
        tables.string("");
        tables
    }

    /// pprof prints names as they are, so they are made printable here.
    pub fn string(&mut self, text: &str) -> u64 {
        let strings = &mut self.profile.strings;
        *self
            .strings
            .entry(printable(text).into_owned())
            .or_insert_with_key(|text| {
                strings.push(text.clone());
                strings.len() as u64 - 1
            })
    }

    /// The location of an address, given its inlined frames and the one that holds them.
    pub fn location(&mut self, resolver: &Resolver, sites: &[Site]) -> u64 {
        let innermost = sites[0].frame;
        if let Some(&id) = self.locations.get(&innermost) {
            return id;
        }
        let (id, frame) = (self.locations.len() as u64 + 1, resolver.frame(innermost));
        let location = Location {
            id,
            mapping: frame
                .library
                .map_or(0, |library| self.mapping(resolver, library)),
            address: frame.address.map_or(0, |address| address.0),
            lines: sites
                .iter()
                .map(|site| self.line(resolver, site.frame))
                .collect(),
        };
        self.profile.locations.push(location);
        self.locations.insert(innermost, id);
        id
    }

    /// pprof names a profile after its first mapping.
    pub fn put_program_first(&mut self) {
        let Profile {
            mappings, strings, ..
        } = &mut self.profile;
        mappings.sort_by_key(|mapping| {
            let file = &strings[mapping.file as usize];
            !file.starts_with('/') || file.contains(".so")
        });
    }

    fn line(&mut self, resolver: &Resolver, frame: FrameId) -> Line {
        let source = resolver.frame(frame).source;
        let name = self.string(&label(resolver, frame));
        let file = source.map_or(0, |source| self.string(resolver.text(source.file)));
        let functions = &mut self.profile.functions;
        let function = *self.functions.entry((name, file)).or_insert_with(|| {
            let id = functions.len() as u64 + 1;
            functions.push(Function { id, name, file });
            id
        });
        Line {
            function,
            line: source.map_or(0, |source| source.line.into()),
        }
    }

    fn mapping(&mut self, resolver: &Resolver, library: LibraryId) -> u64 {
        if let Some(&id) = self.mappings.get(&library) {
            return id;
        }
        let id = self.mappings.len() as u64 + 1;
        self.mappings.insert(library, id);
        let library = resolver.library(library);
        let mapping = Mapping {
            id,
            // Addresses are the file's own, so the mapping starts at 0 and has no end.
            memory_limit: u64::MAX,
            file: self.string(&library.name),
            build_id: self.string(
                &library
                    .build_id
                    .as_ref()
                    .map(BuildId::hex)
                    .unwrap_or_default(),
            ),
            has_functions: true,
        };
        self.profile.mappings.push(mapping);
        id
    }
}
