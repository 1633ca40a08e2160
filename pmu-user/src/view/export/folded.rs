//! Folded stacks: `command;outer;inner 12`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::{Exporter, Named, label};
use crate::error::Refusal;
use crate::record::{EventIndex, Header, Sample, Summary};
use crate::symbols::{FrameId, Name, Resolver};
use crate::view::{UNKNOWN, printable};

/// The number that ends each line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Weight {
    #[default]
    Samples,
    /// The sum of the samples' periods.
    Period,
    /// The sum of one of [`Header::counters`].
    Counter(usize),
}

impl Weight {
    /// Reads `samples`, `period` or the name of one of the recording's counters.
    pub fn parse(text: &str, header: &Header) -> Result<Self, Refusal> {
        let counters = header.counters.iter().enumerate();
        let mut choices = vec![("samples", Self::Samples), ("period", Self::Period)];
        choices.extend(counters.map(|(index, counter)| (&*counter.name, Self::Counter(index))));
        let chosen = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        chosen.map(|&(_, weight)| weight).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            let fix = format!("use one of: {}", names.join(", "));
            Refusal::new(
                format!("--weight {text}"),
                "the recording has no such counter",
                fix,
            )
        })
    }

    fn of(self, sample: &Sample) -> Option<u64> {
        match self {
            Self::Samples => Some(1),
            Self::Period => sample.period,
            Self::Counter(index) => sample.counters.get(index)?.ok(),
        }
    }
}

/// Sums weights by stack.
pub struct Folded<'a, W> {
    header: &'a Header,
    out: W,
    weight: Weight,
    frames: Vec<FrameId>,
    stacks: FxHashMap<(EventIndex, Option<Name>), FxHashMap<Vec<FrameId>, u64>>,
}

impl<'a, W> Folded<'a, W> {
    pub fn new(header: &'a Header, weight: Weight, out: W) -> Self {
        Self {
            header,
            out,
            weight,
            frames: Vec::new(),
            stacks: FxHashMap::default(),
        }
    }
}

impl<W: Write> Exporter for Folded<'_, W> {
    fn sample(&mut self, _: &mut Resolver, named: &Named) -> io::Result<()> {
        let Some(weight) = self.weight.of(named.sample).filter(|&weight| weight > 0) else {
            return Ok(());
        };
        self.frames.clear();
        self.frames
            .extend(named.stack.iter().rev().map(|site| site.frame));
        let stacks = self
            .stacks
            .entry((named.sample.event, named.comm))
            .or_default();
        match stacks.get_mut(&self.frames) {
            Some(sum) => *sum = sum.saturating_add(weight),
            None => _ = stacks.insert(self.frames.clone(), weight),
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, resolver: &Resolver, _: &Summary) -> io::Result<()> {
        let events: BTreeSet<_> = self.stacks.keys().map(|&(event, _)| event).collect();
        let mut lines = BTreeMap::<String, u64>::new();
        for ((event, comm), stacks) in self.stacks {
            // Samples of different events must not add up, so each event is a root of its own.
            let event = self.header.events.get(event.0).filter(|_| events.len() > 1);
            let mut root = event.map_or_else(String::new, |event| part(&event.name) + ";");
            root += &part(comm.map_or(UNKNOWN, |name| resolver.text(name)));
            for (frames, weight) in stacks {
                let line = frames.iter().fold(root.clone(), |line, &id| {
                    line + ";" + &part(&label(resolver, id))
                });
                let sum = lines.entry(line).or_default();
                *sum = sum.saturating_add(weight);
            }
        }
        for (line, weight) in lines {
            writeln!(self.out, "{line} {weight}")?;
        }
        self.out.flush()
    }
}

/// A name that cannot split a stack or a line. The format has no quoting.
fn part(name: &str) -> String {
    printable(name).replace(';', ":")
}
