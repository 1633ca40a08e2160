//! How many stacks do not reach their thread's first frame, and why.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use serde::Serialize;

use super::profile::percent;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::record::Truncation;
use crate::symbols::TRUNCATED;

/// The number of stacks for each cause.
#[derive(Clone, Debug, Default, Serialize)]
pub struct TruncatedStacks(BTreeMap<Truncation, u64>);

impl TruncatedStacks {
    pub fn add(&mut self, cause: Option<Truncation>) {
        self.extend(cause.map(|cause| (cause, 1)));
    }

    pub fn merge(&mut self, other: Self) {
        self.extend(other.0);
    }

    fn extend(&mut self, counts: impl IntoIterator<Item = (Truncation, u64)>) {
        for (cause, count) in counts {
            *self.0.entry(cause).or_default() += count;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Their share of `samples`, with the commonest cause.
    pub fn diagnostic(&self, samples: u64) -> Option<Diagnostic> {
        let (commonest, _) = self.0.iter().max_by_key(|(_, count)| **count)?;
        let (why, fix) = match commonest {
            Truncation::Depth => ("they have too many frames", None),
            Truncation::Copy => (
                "they lead out of the copy of the stack",
                Some("a larger -m may help, as may BPF rights, or frame pointers in JIT code"),
            ),
            Truncation::NoTable => ("a binary's unwind table was not found", None),
            Truncation::Unmapped => ("they lead to an address that is in no known code", None),
            Truncation::Remapped => ("a library had just been replaced", None),
            Truncation::FramePointer => (
                "the code keeps no frame pointers",
                Some("`pmu record -g` needs none"),
            ),
            Truncation::Architecture => (
                "the process has 32 bits",
                Some("record with --call-graph fp"),
            ),
        };
        let count: u64 = self.0.values().sum();
        let mostly = if self.0.len() > 1 { "mostly " } else { "" };
        let (stacks, share) = (HumanCount(count), percent(count, samples));
        let cause = format!(
            "{stacks} of the stacks ({share:.2}%) are under {TRUNCATED}, and in no Total of their outer callers: {mostly}{why}"
        );
        let mut diagnostic = Diagnostic::new(DiagnosticKind::Stacks, cause);
        diagnostic.fix = fix.map(String::from);
        Some(diagnostic)
    }
}
