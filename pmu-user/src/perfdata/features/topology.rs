//! The features that say which CPUs there are, and where.

use std::collections::BTreeMap;

use super::{count, list, put_list, put_string, string};
use crate::machine::{Cpu, CpuSet, Place, Topology};
use crate::perfdata::format::Put;
use crate::record::wire::{Cursor, Malformed};

/// The id of a place that is not known, such as an offline CPU's.
const UNKNOWN: u32 = u32::MAX;

/// The most CPU ranges in all of the nodes' lists: each is costly to expand.
const MAX_RANGES: usize = 1024;

/// The tables have a row for each number below this.
fn rows(topology: &Topology) -> u32 {
    let placed = topology.places.keys().map(|cpu| cpu.index() + 1).max();
    topology.possible.span().max(placed.unwrap_or(0)) as u32
}

/// The CPUs that share each value of `key`, as lists in the kernel's notation.
fn groups<K: Ord>(topology: &Topology, key: impl Fn(&Place) -> K) -> BTreeMap<K, String> {
    let mut groups = BTreeMap::<K, Vec<Cpu>>::new();
    for (&cpu, place) in &topology.places {
        groups.entry(key(place)).or_default().push(cpu);
    }
    let text = |(key, cpus)| (key, CpuSet::from_iter(cpus).to_string());
    groups.into_iter().map(text).collect()
}

pub fn put_count(out: &mut Vec<u8>, topology: &Topology) {
    out.put([rows(topology), topology.online.len() as u32]);
}

pub fn put_cpus(out: &mut Vec<u8>, topology: &Topology) {
    let siblings = |out: &mut Vec<u8>, key: fn(&Place) -> [u32; 3]| {
        put_list(out, groups(topology, key).values(), |out, cpus| {
            put_string(out, cpus)
        });
    };
    let places = || (0..rows(topology)).map(|cpu| topology.places.get(&Cpu(cpu)));
    siblings(out, |at| [at.socket, 0, 0]);
    siblings(out, |at| [at.socket, at.die, at.core]);
    places().for_each(|at| out.put(at.map_or([UNKNOWN; 2], |at| [at.core, at.socket])));
    siblings(out, |at| [at.socket, at.die, 0]);
    places().for_each(|at| out.put(at.map_or(UNKNOWN, |at| at.die)));
}

pub fn put_nodes(out: &mut Vec<u8>, topology: &Topology) {
    put_list(out, groups(topology, |at| at.node), |out, (node, cpus)| {
        out.put(node);
        let total_and_free_memory = [0_u64; 2];
        out.put(total_and_free_memory);
        put_string(out, &cpus);
    });
}

pub fn read_count(body: &mut Cursor, topology: &mut Topology) -> Result<(), Malformed> {
    let (rows, online) = (body.u32()?, body.u32()?);
    if rows > Cpu::LIMIT {
        return Err(Malformed);
    }
    topology.possible = (0..rows).map(Cpu).collect();
    topology.present = topology.possible.clone();
    if online == rows {
        topology.online = topology.possible.clone();
    }
    Ok(())
}

/// Older perfs end this feature early, before the cores or before the dies.
pub fn read_cpus(body: &mut Cursor, topology: &mut Topology) -> Result<(), Malformed> {
    // In a pipe, padding follows.
    let ended = |body: &Cursor| body.0.len() < 8;
    let (_sockets, _cores) = (list(body, string)?, list(body, string)?);
    if ended(body) {
        return Ok(());
    }
    for cpu in topology.possible.iter() {
        let (core, socket) = (body.u32()?, body.u32()?);
        if core != UNKNOWN {
            let place = topology.places.entry(cpu).or_default();
            (place.core, place.socket) = (core, socket);
        }
    }
    topology.online = topology.places.keys().copied().collect();
    if ended(body) || list(body, string)?.is_empty() {
        return Ok(());
    }
    for cpu in topology.possible.iter() {
        let die = body.u32()?;
        topology.places.entry(cpu).and_modify(|at| at.die = die);
    }
    Ok(())
}

pub fn read_nodes(body: &mut Cursor, topology: &mut Topology) -> Result<(), Malformed> {
    let mut ranges = 0;
    for _ in 0..count(body)? {
        let (node, _memory, cpus) = (body.u32()?, body.array::<16>()?, string(body)?);
        ranges += cpus.matches('-').count();
        if ranges > MAX_RANGES {
            return Err(Malformed);
        }
        for cpu in cpus.parse::<CpuSet>().map_err(|_| Malformed)?.iter() {
            topology.places.entry(cpu).and_modify(|at| at.node = node);
        }
    }
    Ok(())
}
