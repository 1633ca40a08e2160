//! The samples of one stream, summed by instruction.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::hits::{Amount, Hits};
use super::jumps::Path;
use super::sampled_code::{Function, FunctionKey, SampledCode, Totals};
use crate::analysis::branches::{BranchTotals, taken};
use crate::analysis::memory::{Accesses, Level};
use crate::analysis::profile::Profile;
use crate::record::{Address, BuildId, Header, Sample};
use crate::symbols::{LibraryId, Name, Resolver};

/// Makes a [`SampledCode`].
pub struct InstructionProfile {
    /// One for each of the header's events.
    events: Vec<Totals>,
    functions: FxHashMap<(LibraryId, Name), BTreeMap<u64, Hits>>,
}

impl InstructionProfile {
    pub fn new(header: &Header) -> Self {
        Self {
            events: vec![Totals::default(); header.events.len()],
            functions: FxHashMap::default(),
        }
    }

    /// `resolver` must have observed every record up to `sample`.
    pub fn add(&mut self, header: &Header, sample: &Sample, resolver: &mut Resolver) {
        let event = sample.event.0;
        // A wait is at a call of the scheduler, which says nothing about the code around it.
        let Some(totals) = self.events.get_mut(event).filter(|_| sample.wait.is_none()) else {
            return;
        };
        let period = sample.period.unwrap_or(1);
        let is_exact = sample.exact_ip || header.events[event].encoding.is_synchronous();
        let amount = Amount {
            samples: 1,
            period,
            skidded: (!is_exact).into(),
        };
        totals.amount.add(amount);
        self.add_branches(header, sample, resolver);
        let Some(leaf) = resolver.leaf(sample) else {
            return;
        };
        let frame = resolver.frame(resolver.holder(leaf.frame));
        let Some(function) = frame.library.zip(frame.function()) else {
            return;
        };
        let address = frame.address.unwrap_or(leaf.ip).0;
        let hits = (self.functions.entry(function).or_default().entry(address)).or_default();
        hits.add_samples(event, amount);
        let decoded = sample.decode(header);
        if let Some(mem) = decoded.mem
            && (mem.level.or(mem.missed).is_some() || mem.latency.is_some())
        {
            hits.add_accesses(Level::of(&mem), &Accesses::of(&mem, decoded.ibs, period));
        }
    }

    fn add_branches(&mut self, header: &Header, sample: &Sample, resolver: &mut Resolver) {
        let mut locate = |address: Address| {
            let frame = resolver.frame_at(sample, address);
            let frame = resolver.frame(resolver.holder(frame));
            let function = frame.library.zip(frame.function())?;
            Some((function, frame.address.unwrap_or(address).0))
        };
        for (branch, start) in taken(header, sample) {
            let Some((function, from)) = locate(branch.from) else {
                continue;
            };
            let start = start
                .and_then(&mut locate)
                .filter(|&(other, _)| other == function);
            let target = locate(branch.to).filter(|&((library, _), _)| library == function.0);
            let [start, target] = [start, target].map(|place| place.map(|(_, address)| address));
            let hits = (self.functions.entry(function).or_default().entry(from)).or_default();
            (hits.paths.entry(Path { start, target }).or_default()).add(BranchTotals::of(branch));
        }
    }

    /// `profile` is of the same stream, and names its events.
    pub fn finish(mut self, profile: &Profile, resolver: Resolver) -> SampledCode {
        for (totals, id) in self.events.iter_mut().zip(profile.events()) {
            totals.name.clone_from(&profile.event(id).name);
        }
        let functions = self.functions.into_iter().map(|((id, name), hits)| {
            let library = resolver.library(id);
            let key = FunctionKey {
                symbol: resolver.text(name).into(),
                dso: library.name.clone(),
                build_id: library.build_id.as_ref().map(BuildId::hex),
                // Without a build id, nothing says that two files at one path are the same.
                unidentified: library.build_id.is_none().then_some((0, id)),
            };
            (key, Function::new(id, hits))
        });
        let functions = Vec::from_iter(functions);
        SampledCode::new(self.events, functions, resolver.into_disassembler())
    }
}
