//! Reasons for missing names, each given once.

use rustc_hash::FxHashSet;

use crate::diagnostic::{Diagnostic, DiagnosticKind};

/// More would bury the output, and a live run must not collect them for ever.
const MOST: usize = 20;

#[derive(Default)]
pub struct Diagnostics {
    given: FxHashSet<Diagnostic>,
    fresh: Vec<Diagnostic>,
}

impl Diagnostics {
    pub fn add(&mut self, diagnostic: Diagnostic) {
        if self.given.len() > MOST || !self.given.insert(diagnostic.clone()) {
            return;
        }
        self.fresh.push(match self.given.len() > MOST {
            true => about_symbols("more files have no symbols, and are not listed"),
            false => diagnostic,
        });
    }

    pub fn take(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.fresh)
    }
}

pub fn about_symbols(cause: impl Into<String>) -> Diagnostic {
    Diagnostic::new(DiagnosticKind::Symbols, cause)
}

/// Says why `what` has no names.
pub fn no_symbols(what: &str, reason: impl std::fmt::Display) -> Diagnostic {
    about_symbols(format!("no symbols for {what}: {reason}"))
}
