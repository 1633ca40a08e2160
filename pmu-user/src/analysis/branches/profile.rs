//! Each event's branches, by source and target.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::history::taken;
use super::totals::BranchTotals;
use crate::record::{Address, BuildId, EventIndex, Header, Sample};
use crate::symbols::{FrameId, Resolver};

/// A frame, and the address in the process where the frame has none.
type Place = (FrameId, Address);

/// Adds up the branches of a stream.
#[derive(Default)]
pub struct BranchProfile {
    sums: FxHashMap<(EventIndex, Place, Place), BranchTotals>,
}

/// The source or the target of a branch.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct BranchEnd {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dso: Option<String>,
    #[serde(skip)]
    build_id: Option<String>,
    /// As `objdump` shows it, if it is in a file.
    pub address: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

/// The branches of some recordings, by the name of the event that was sampled.
#[derive(Default)]
pub struct BranchReport(BTreeMap<String, BTreeMap<[BranchEnd; 2], BranchTotals>>);

pub struct EventBranches<'a> {
    pub event: &'a str,
    pub whole: BranchTotals,
    /// The most frequent first.
    pub rows: Vec<BranchRow<'a>>,
}

#[derive(Clone, Copy)]
pub struct BranchRow<'a> {
    pub from: &'a BranchEnd,
    pub to: &'a BranchEnd,
    pub totals: BranchTotals,
}

impl BranchProfile {
    /// `resolver` must have observed every record up to `sample`.
    pub fn add(&mut self, header: &Header, sample: &Sample, resolver: &mut Resolver) {
        for (branch, _) in taken(header, sample) {
            let [from, to] = [branch.from, branch.to].map(|address| {
                let frame = resolver.frame_at(sample, address);
                (frame, resolver.frame(frame).address.unwrap_or(address))
            });
            let sum = self.sums.entry((sample.event, from, to)).or_default();
            sum.add(BranchTotals::of(branch));
        }
    }

    pub fn finish(self, header: &Header, resolver: &Resolver) -> BranchReport {
        let mut report = BranchReport::default();
        for ((event, from, to), totals) in self.sums {
            let ends = [from, to].map(|place| BranchEnd::new(resolver, place));
            report.add(header.event_name(event).unwrap_or_default(), ends, totals);
        }
        report
    }
}

impl BranchEnd {
    fn new(resolver: &Resolver, (frame, address): Place) -> Self {
        let (source, holder) = (
            resolver.frame(frame).source,
            resolver.frame(resolver.holder(frame)),
        );
        let library = holder.library.map(|id| resolver.library(id));
        Self {
            dso: library.map(|library| library.name.clone()),
            build_id: library.and_then(|library| library.build_id.as_ref().map(BuildId::hex)),
            address,
            symbol: holder.symbol.map(|name| resolver.text(name).into()),
            offset: holder.symbol.map(|_| holder.offset),
            file: source.map(|source| resolver.text(source.file).into()),
            line: source.map(|source| source.line),
        }
    }
}

impl BranchReport {
    fn add(&mut self, event: &str, ends: [BranchEnd; 2], totals: BranchTotals) {
        let branches = self.0.entry(event.into()).or_default();
        branches.entry(ends).or_default().add(totals);
    }

    pub fn merge(&mut self, other: Self) {
        for (event, branches) in other.0 {
            (branches.into_iter()).for_each(|(ends, totals)| self.add(&event, ends, totals));
        }
    }

    pub fn events(&self) -> impl Iterator<Item = EventBranches<'_>> {
        self.0.iter().map(|(event, branches)| {
            let row = |(ends, &totals)| {
                let [from, to]: &[BranchEnd; 2] = ends;
                BranchRow { from, to, totals }
            };
            let (mut whole, mut rows) = (
                BranchTotals::default(),
                Vec::from_iter(branches.iter().map(row)),
            );
            rows.iter().for_each(|row| whole.add(row.totals));
            rows.sort_by_key(|row| Reverse(row.totals.count));
            EventBranches { event, whole, rows }
        })
    }
}
