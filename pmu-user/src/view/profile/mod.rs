//! Samples summed by stack, and the rows that are ranked from those sums.
//!
//! A [`Labeller`] reduces each sample to small ids, a [`Profile`] sums the samples whose ids are
//! equal, and only its distinct stacks are expanded into a [`Ranking`], a flame graph or an export.

mod caveats;
mod columns;
#[cfg(test)]
pub mod fixture;
mod label;
mod labeller;
mod ranking;
mod ratio;
mod tally;
mod uncore;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

pub use self::caveats::Caveats;
pub use self::columns::{Column, figure};
pub use self::label::{Code, Key, Keys, Label, Origin};
pub use self::labeller::{CodeId, Labeller, OriginId};
pub use self::ranking::{Ranking, Row};
pub use self::tally::{Measures, Tally, percent};
pub use self::uncore::{Series, Uncore};
use crate::record::{Header, Record};

/// The sums of a stream's samples. A sample whose stack was seen before costs no allocation.
#[derive(Clone)]
pub struct Profile {
    /// One for each of the header's events.
    pub sections: Vec<Section>,
}

/// The part of a profile that one sampling event has.
#[derive(Clone)]
pub struct Section {
    pub event: String,
    pub measures: Measures,
    stacks: IndexSet<Box<[CodeId]>, FxBuildHasher>,
    /// By origin and position in `stacks`.
    tallies: IndexMap<(OriginId, u32), Tally, FxBuildHasher>,
}

/// The samples that share an origin and a stack.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub origin: OriginId,
    /// Innermost first, and never empty.
    pub frames: &'a [CodeId],
    pub tally: &'a Tally,
}

impl Profile {
    pub fn new(header: &Header) -> Self {
        let sections = header.events.iter().map(|event| Section {
            event: event.name.clone(),
            measures: Measures::new(event, &header.counters),
            stacks: IndexSet::default(),
            tallies: IndexMap::default(),
        });
        Self {
            sections: sections.collect(),
        }
    }

    /// Takes every record, in order: the labeller learns from those that are not samples.
    pub fn add(&mut self, record: &Record, labeller: &mut Labeller) {
        labeller.resolver.observe(record);
        let Record::Sample(sample) = record else {
            return;
        };
        let Some(section) = self.sections.get_mut(sample.event.0) else {
            return;
        };
        let origin = labeller.origin_of(sample);
        let frames = labeller.frames_of(sample);
        let known = section.stacks.get_index_of(frames);
        let stack = known.unwrap_or_else(|| section.stacks.insert_full(frames.into()).0);
        let tally = section.tallies.entry((origin, stack as u32)).or_default();
        tally.count(sample, &section.measures);
    }

    /// The sections that have samples.
    pub fn sampled(&self) -> impl Iterator<Item = &Section> {
        self.sections
            .iter()
            .filter(|section| !section.tallies.is_empty())
    }
}

impl Section {
    /// The distinct stacks, in the order in which they first came.
    pub fn stacks(&self) -> impl Iterator<Item = Stack<'_>> {
        self.tallies.iter().map(|(&(origin, stack), tally)| Stack {
            origin,
            frames: &self.stacks[stack as usize],
            tally,
        })
    }
}
