//! The cache lines that several CPUs contend for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::accesses::{AccessTable, Accesses};
use super::names::{self, ProcessAddress, SymbolKey, SymbolLabel};
use crate::machine::Cpu;
use crate::record::{Address, Tid};
use crate::symbols::{FrameId, Resolver};

pub const LINE_BYTES: u64 = 64;

/// One instruction of one thread on one CPU, at one offset of a line.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LineAccess {
    pub line: ProcessAddress,
    pub phys_line: Option<Address>,
    pub offset: u8,
    pub data: SymbolKey,
    pub code: Option<(Address, FrameId)>,
    pub cpu: Cpu,
    pub tid: Option<Tid>,
}

/// A line that was written, and that more than one CPU touched.
#[derive(Clone, Debug, Serialize)]
pub struct CacheLine {
    #[serde(flatten)]
    pub location: ProcessAddress,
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
    pub data: SymbolLabel,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip: Option<Address>,
    #[serde(flatten)]
    pub function: SymbolLabel,
    pub cpus: BTreeSet<Cpu>,
    #[serde(flatten)]
    pub accesses: Accesses,
}

type LineAccesses<'t> = Vec<(&'t LineAccess, &'t Accesses)>;

/// The contended lines, the worst first.
pub fn contended(table: &AccessTable<LineAccess>, resolver: &Resolver) -> Vec<CacheLine> {
    // A physical line is the same in every process, but it is also reused. So it joins processes
    // only where one took it from another's cache.
    let moved = table.rows.iter().filter(|(_, row)| row.transfers > 0);
    let moved: BTreeSet<_> = moved.filter_map(|(key, _)| key.phys_line).collect();
    let mut mapped = BTreeMap::<Address, BTreeSet<ProcessAddress>>::new();
    for key in table.rows.keys() {
        if let Some(phys_line) = key.phys_line.filter(|line| moved.contains(line)) {
            mapped.entry(phys_line).or_default().insert(key.line);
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

    let mut by_line = BTreeMap::<ProcessAddress, LineAccesses>::new();
    for (key, row) in &table.rows {
        let location = same_as.get(&key.line).unwrap_or(&key.line);
        by_line.entry(*location).or_default().push((key, row));
    }
    let lines = by_line.into_iter();
    let mut lines: Vec<_> = lines
        .filter_map(|(at, line_accesses)| line(at, &line_accesses, resolver))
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

fn line(
    location: ProcessAddress,
    line_accesses: &LineAccesses,
    resolver: &Resolver,
) -> Option<CacheLine> {
    let cpus: BTreeSet<_> = line_accesses.iter().map(|(key, _)| key.cpu).collect();
    if cpus.len() < 2 || !line_accesses.iter().any(|(_, row)| is_written(row)) {
        return None;
    }
    let threads = line_accesses
        .iter()
        .map(|(key, _)| key.tid)
        .collect::<BTreeSet<_>>()
        .len();
    let mut accesses = Accesses::default();
    let mut users = BTreeMap::<u8, (bool, BTreeSet<_>)>::new();
    let mut offsets = BTreeMap::new();
    for (key, row) in line_accesses {
        accesses.merge(row);
        // A thread that moves does not share with itself. The idle tasks all have one id.
        let user = (key.tid, (threads == 1).then_some(key.cpu));
        let (written, users) = users.entry(key.offset).or_default();
        *written |= is_written(row);
        users.insert(user);

        let (ip, frame) = key.code.unzip();
        let function = names::function(resolver, frame);
        let offset = offsets.entry((key.offset, ip, function, key.data));
        let offset = offset.or_insert_with(|| Offset {
            offset: key.offset,
            data: SymbolLabel::new(resolver, key.data),
            ip,
            function: SymbolLabel::new(resolver, function),
            cpus: BTreeSet::new(),
            accesses: Accesses::default(),
        });
        offset.cpus.insert(key.cpu);
        offset.accesses.merge(row);
    }
    let shared = users
        .values()
        .any(|(written, users)| *written && users.len() > 1);
    Some(CacheLine {
        location,
        cpus,
        threads,
        false_sharing: !shared,
        accesses,
        offsets: offsets.into_values().collect(),
    })
}
