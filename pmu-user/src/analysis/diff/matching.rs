//! The same function in two builds, whose paths, addresses and clones differ.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::analysis::profile::{CodeLabel, Profile};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::symbols::file_name;

/// A library's file name. Those that only one side has are all `None`: a build may be renamed.
type Library<'a> = Option<&'a str>;

/// Gives each function one label in all of the old and the new profiles.
pub fn match_functions(sides: [Vec<Profile>; 2]) -> ([Vec<Profile>; 2], Vec<Diagnostic>) {
    let [old, new] = sides.each_ref().map(|runs| {
        let labels = runs.iter().flat_map(Profile::code_labels);
        BTreeSet::from_iter(labels.filter_map(|code| code.dso.as_deref().map(file_name)))
    });
    let shared = &old & &new;
    let library = |code: &CodeLabel| shared.get(file_name(code.dso.as_ref()?)).copied();
    let unnamed = unnamed_in_some_run(sides.iter().flatten(), &library);
    let symbol = |code: &CodeLabel| {
        let symbol = code.symbol.as_deref();
        let symbol = symbol.filter(|_| !unnamed.contains(&library(code)));
        symbol.and_then(stable_name).map(String::from)
    };

    // The new side comes last, so its paths are the ones that are shown.
    let mut labels = FxHashMap::default();
    let key = |code: &CodeLabel| (symbol(code), library(code), code.dso.is_some(), code.kernel);
    for code in sides.iter().flatten().flat_map(Profile::code_labels) {
        let label = CodeLabel {
            symbol: symbol(code),
            ..code.clone()
        };
        labels.insert(key(code), label);
    }
    let relabel = |profile: &Profile| profile.relabel(|code| labels[&key(code)].clone());
    let diagnostics = unnamed.iter().map(|library| {
        let cause = "some runs lack its symbols, so it is compared as a whole";
        Diagnostic::new(DiagnosticKind::Symbols, cause).about(library.unwrap_or("the program"))
    });
    let matched = (sides.each_ref()).map(|runs| runs.iter().map(relabel).collect());
    (matched, diagnostics.collect())
}

/// The libraries that have names in one run and next to none in another, so that all of their
/// functions would seem to be new or gone.
fn unnamed_in_some_run<'p, 'a>(
    runs: impl Iterator<Item = &'p Profile>,
    library: &impl Fn(&CodeLabel) -> Library<'a>,
) -> BTreeSet<Library<'a>> {
    const LEAST_SAMPLES: u64 = 10;
    let (mut named, mut unnamed) = (BTreeSet::new(), BTreeSet::new());
    for profile in runs {
        let mut samples = BTreeMap::<_, [u64; 2]>::new();
        for stack in profile.stacks() {
            let code = profile.code(stack.frames_or_unknown()[0]);
            if code.dso.is_some() {
                let has_name = code.symbol.as_deref().and_then(stable_name).is_some();
                let sums = samples.entry(library(code)).or_default();
                sums[usize::from(has_name)] += stack.weights.samples;
            }
        }
        for (library, [without, with]) in samples {
            if with >= LEAST_SAMPLES.max(without) {
                named.insert(library);
            } else if without >= LEAST_SAMPLES.max(with.saturating_mul(10)) {
                unnamed.insert(library);
            }
        }
    }
    &named & &unnamed
}

/// A name without what the compiler adds to a function's clones and parts. One that is made from an
/// address means nothing in another build.
fn stable_name(name: &str) -> Option<&str> {
    const SUFFIXES: [&str; 6] = ["cold", "constprop", "isra", "llvm", "lto_priv", "part"];
    if name.starts_with('[') && name.contains("+0x") {
        return None;
    }
    let mut stable = name.split(" [clone .").next()?;
    let mut rest = stable;
    while let Some((head, tail)) = rest.rsplit_once('.') {
        if SUFFIXES.contains(&tail) {
            stable = head;
        } else if !tail.bytes().all(|c| c.is_ascii_digit()) {
            break;
        }
        rest = head;
    }
    Some(stable)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Clones go by their function's name, and other dots are part of a name.
    #[test]
    fn clones_have_their_functions_name() {
        for name in [
            "f",
            "f.cold",
            "f.isra.0.part.12",
            "f.llvm.123",
            "f [clone .isra.0]",
        ] {
            assert_eq!(stable_name(name), Some("f"));
        }
        assert_eq!(stable_name("part.Sort.func1.2"), Some("part.Sort.func1.2"));
        assert_eq!(stable_name("[libz.so+0x1230]"), None);
    }
}
