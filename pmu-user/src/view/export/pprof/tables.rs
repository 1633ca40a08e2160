//! pprof's strings, mappings, functions and locations, each added once.

use rustc_hash::FxHashMap;

use super::proto::{self, Function, Line, Location, Mapping};
use crate::analysis::profile::{CodeId, CodeLabel, Profile};
use crate::view::export::frame::frame_name;
use crate::view::text::printable;

/// A message, and what is in it so far. Ids count from 1.
pub struct Tables<'a> {
    pub message: proto::Profile,
    profile: &'a Profile,
    strings: FxHashMap<String, u64>,
    /// By the strings of file and build id.
    mappings: FxHashMap<(u64, u64), u64>,
    /// By the strings of name and file.
    functions: FxHashMap<(u64, u64), u64>,
    locations: FxHashMap<&'a [CodeId], u64>,
}

impl<'a> Tables<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut tables = Self {
            message: proto::Profile::default(),
            profile,
            strings: FxHashMap::default(),
            mappings: FxHashMap::default(),
            functions: FxHashMap::default(),
            locations: FxHashMap::default(),
        };
        tables.string("");
        tables
    }

    /// pprof prints names as they are, so they are made printable here.
    pub fn string(&mut self, text: &str) -> u64 {
        let strings = &mut self.message.strings;
        *self
            .strings
            .entry(printable(text).into_owned())
            .or_insert_with_key(|text| {
                strings.push(text.clone());
                strings.len() as u64 - 1
            })
    }

    /// A location for each address of a stack.
    pub fn locations(&mut self, frames: &'a [CodeId]) -> Vec<u64> {
        let profile = self.profile;
        let addresses = frames.split_inclusive(|&id| !profile.code(id).inlined);
        addresses.map(|frames| self.location(frames)).collect()
    }

    /// pprof names a profile after its first mapping.
    pub fn put_program_first(&mut self) {
        let proto::Profile {
            mappings, strings, ..
        } = &mut self.message;
        mappings.sort_by_key(|mapping| {
            let file = &strings[mapping.file as usize];
            !file.starts_with('/') || file.contains(".so")
        });
    }

    /// The location of an address, given its inlined frames and the one that holds them.
    fn location(&mut self, frames: &'a [CodeId]) -> u64 {
        if let Some(&id) = self.locations.get(frames) {
            return id;
        }
        let (id, profile) = (self.locations.len() as u64 + 1, self.profile);
        let innermost = profile.code(frames[0]);
        let location = Location {
            id,
            mapping: self.mapping(innermost).unwrap_or(0),
            address: innermost.address.map_or(0, |address| address.0),
            lines: Vec::from_iter(frames.iter().map(|&id| self.line(profile.code(id)))),
        };
        self.message.locations.push(location);
        self.locations.insert(frames, id);
        id
    }

    fn line(&mut self, code: &CodeLabel) -> Line {
        let name = self.string(&frame_name(code.symbol.as_deref(), code.dso.as_deref()));
        let file = self.string(code.file.as_deref().unwrap_or_default());
        let functions = &mut self.message.functions;
        let function = *self.functions.entry((name, file)).or_insert_with(|| {
            let id = functions.len() as u64 + 1;
            functions.push(Function { id, name, file });
            id
        });
        Line {
            function,
            line: code.line.map_or(0, u64::from),
        }
    }

    fn mapping(&mut self, code: &CodeLabel) -> Option<u64> {
        let file = self.string(code.dso.as_ref()?);
        let build_id = self.string(code.build_id.as_deref().unwrap_or_default());
        let mappings = &mut self.message.mappings;
        Some(*self.mappings.entry((file, build_id)).or_insert_with(|| {
            let id = mappings.len() as u64 + 1;
            mappings.push(Mapping {
                id,
                // Addresses are the file's own, so the mapping starts at 0 and has no end.
                memory_limit: u64::MAX,
                file,
                build_id,
                has_functions: true,
            });
            id
        }))
    }
}
