//! A sample's branch stack, as `perf script` prints it and as JSON.

use super::buffer::{Put, Rendered, hex};
use crate::record::{Address, Branch, Sample};
use crate::symbols::{FrameId, Resolver};
use crate::view::text::{UNKNOWN, printable};

/// How the two ends of a branch are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchField {
    /// `brstack`: addresses in the process.
    Addresses,
    /// `brstacksym`: functions and offsets in them.
    Symbols,
    /// `brstackoff`: addresses in the binaries, which are the same in every run.
    Offsets,
}

/// Writes each branch as `FROM/TO/PREDICTION/TRANSACTION/ABORT/CYCLES/KIND`.
#[derive(Default)]
pub struct BranchText {
    symbols: Rendered,
    libraries: Rendered,
}

impl BranchText {
    /// `with_dso` puts the binary after each end.
    pub fn put(
        &mut self,
        out: &mut Vec<u8>,
        resolver: &mut Resolver,
        sample: &Sample,
        field: BranchField,
        with_dso: bool,
    ) {
        let mut end = |out: &mut Vec<u8>, address: Address| {
            if field == BranchField::Addresses && !with_dso {
                return put_address(out, address);
            }
            let frame = resolver.frame_at(sample, address);
            match field {
                BranchField::Addresses => put_address(out, address),
                BranchField::Symbols => _ = out.put(self.symbols.frame(resolver, frame, symbol)),
                BranchField::Offsets => {
                    put_address(out, resolver.frame(frame).address.unwrap_or(address));
                }
            }
            if with_dso {
                out.put(self.libraries.frame(resolver, frame, library));
            }
        };
        for branch in &sample.branches {
            if field != BranchField::Symbols {
                out.push(b' ');
            }
            end(out, branch.from);
            end(out.put("/"), branch.to);
            put_flags(out, branch);
        }
    }
}

fn put_address(out: &mut Vec<u8>, address: Address) {
    let (digits, start) = hex(address.0);
    out.put("0x").put(&digits[start..]);
}

fn symbol(resolver: &Resolver, id: FrameId) -> String {
    let frame = resolver.frame(resolver.holder(id));
    match frame.symbol {
        Some(name) => format!("{}+{:#x}", printable(resolver.text(name)), frame.offset),
        None => UNKNOWN.into(),
    }
}

fn library(resolver: &Resolver, id: FrameId) -> String {
    let library = resolver.frame(id).library;
    let name = library.map_or(UNKNOWN, |id| &resolver.library(id).name);
    format!("({})", printable(name))
}

fn put_flags(out: &mut Vec<u8>, branch: &Branch) {
    out.put(match branch.mispredicted() {
        Some(true) => "/M",
        Some(false) => "/P",
        None => "/-",
    });
    out.put(if branch.in_transaction() { "/X" } else { "/-" });
    out.put(if branch.is_abort() { "/A/" } else { "/-/" });
    out.number(branch.cycles().unwrap_or(0)).put("/");
    out.put(branch.kind().unwrap_or_default());
    // Newer perfs have this field for every branch. Without it, this one would pass for taken.
    if branch.is_wrong_path() {
        out.put("/SPEC_WRONG_PATH");
    }
    out.push(b' ');
}

/// A branch as a JSON object.
pub fn put_json(out: &mut Vec<u8>, branch: &Branch) {
    put_address(out.put(r#"{"from":""#), branch.from);
    put_address(out.put(r#"","to":""#), branch.to);
    out.push(b'"');
    if let Some(mispredicted) = branch.mispredicted() {
        out.put(r#","mispredicted":"#);
        out.put(if mispredicted { "true" } else { "false" });
    }
    if let Some(cycles) = branch.cycles() {
        out.put(r#","cycles":"#).number(cycles);
    }
    if let Some(kind) = branch.kind() {
        out.put(r#","kind":""#);
        out.extend(kind.bytes().map(|letter| letter.to_ascii_lowercase()));
        out.push(b'"');
    }
    for (is_set, member) in [
        (branch.in_transaction(), r#","in_transaction":true"#),
        (branch.is_abort(), r#","abort":true"#),
        (branch.is_wrong_path(), r#","wrong_path":true"#),
    ] {
        if is_set {
            out.put(member);
        }
    }
    out.push(b'}');
}
