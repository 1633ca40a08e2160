//! The cache lines that several CPUs contend for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::names::{self, Location, Symbol, SymbolKey};
use super::tally::{Accesses, Tally};
use crate::machine::Cpu;
use crate::record::{Address, Tid};
use crate::symbols::{FrameId, Resolver};

pub const LINE_BYTES: u64 = 64;

/// One instruction of one thread on one CPU, at one offset of a line.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Touch {
    pub line: Location,
    pub phys_line: Option<Address>,
    pub offset: u8,
    pub data: SymbolKey,
    pub code: Option<(Address, FrameId)>,
    pub cpu: Cpu,
    pub tid: Option<Tid>,
}

/// A line that was written, and that more than one CPU touched.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    #[serde(flatten)]
    pub location: Location,
    pub cpus: BTreeSet<Cpu>,
    pub threads: usize,
    /// No written offset was seen in the hands of two threads, so padding would part them.
    pub false_sharing: bool,
    #[serde(flatten)]
    pub accesses: Accesses,
    pub offsets: Vec<Offset>,
}

/// One instruction's accesses to one offset of a line.
#[derive(Clone, Debug, Serialize)]
pub struct Offset {
    pub offset: u8,
    pub data: Symbol,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip: Option<Address>,
    #[serde(flatten)]
    pub function: Symbol,
    pub cpus: BTreeSet<Cpu>,
    #[serde(flatten)]
    pub accesses: Accesses,
}

type Touches<'t> = Vec<(&'t Touch, &'t Accesses)>;

/// The contended lines, the worst first.
pub fn contended(tally: &Tally<Touch>, resolver: &Resolver) -> Vec<Line> {
    // A physical line is the same in every process, but it is also reused. So it joins processes
    // only where one took it from another's cache.
    let moved = tally.rows.iter().filter(|(_, row)| row.transfers > 0);
    let moved: BTreeSet<_> = moved.filter_map(|(touch, _)| touch.phys_line).collect();
    let mut mapped = BTreeMap::<Address, BTreeSet<Location>>::new();
    for touch in tally.rows.keys() {
        if let Some(phys_line) = touch.phys_line.filter(|line| moved.contains(line)) {
            mapped.entry(phys_line).or_default().insert(touch.line);
        }
    }
    let mut same_as = BTreeMap::new();
    for mut locations in mapped.into_values().map(BTreeSet::into_iter) {
        let Some(first) = locations.next() else {
            continue;
        };
        same_as.extend(
            locations
                .filter(|other| other.pid != first.pid)
                .map(|other| (other, first)),
        );
    }

    let mut by_line = BTreeMap::<Location, Touches>::new();
    for (touch, row) in &tally.rows {
        let location = same_as.get(&touch.line).unwrap_or(&touch.line);
        by_line.entry(*location).or_default().push((touch, row));
    }
    let lines = by_line.into_iter();
    let mut lines: Vec<_> = lines
        .filter_map(|(at, touches)| line(at, &touches, resolver))
        .collect();
    lines.sort_by_cached_key(|line| {
        let of = &line.accesses;
        Reverse((of.hitm, of.transfers, line.threads > 1, of.cost()))
    });
    lines
}

fn is_written(row: &Accesses) -> bool {
    row.stores > 0 || row.hitm > 0
}

fn line(location: Location, touches: &Touches, resolver: &Resolver) -> Option<Line> {
    let cpus: BTreeSet<_> = touches.iter().map(|(touch, _)| touch.cpu).collect();
    if cpus.len() < 2 || !touches.iter().any(|(_, row)| is_written(row)) {
        return None;
    }
    let threads = touches
        .iter()
        .map(|(touch, _)| touch.tid)
        .collect::<BTreeSet<_>>()
        .len();
    let mut accesses = Accesses::default();
    let mut users = BTreeMap::<u8, (bool, BTreeSet<_>)>::new();
    let mut offsets = BTreeMap::new();
    for (touch, row) in touches {
        accesses.merge(row);
        // A thread that moves does not share with itself. The idle tasks all have one id.
        let user = (touch.tid, (threads == 1).then_some(touch.cpu));
        let (written, users) = users.entry(touch.offset).or_default();
        *written |= is_written(row);
        users.insert(user);

        let (ip, frame) = touch.code.unzip();
        let function = names::function(resolver, frame);
        let offset = offsets.entry((touch.offset, ip, function, touch.data));
        let offset = offset.or_insert_with(|| Offset {
            offset: touch.offset,
            data: Symbol::new(resolver, touch.data),
            ip,
            function: Symbol::new(resolver, function),
            cpus: BTreeSet::new(),
            accesses: Accesses::default(),
        });
        offset.cpus.insert(touch.cpu);
        offset.accesses.merge(row);
    }
    let shared = users
        .values()
        .any(|(written, users)| *written && users.len() > 1);
    Some(Line {
        location,
        cpus,
        threads,
        false_sharing: !shared,
        accesses,
        offsets: offsets.into_values().collect(),
    })
}
