//! The tables that grow with the samples. The format has a list for each column.

use std::hash::BuildHasher;
use std::num::NonZeroU32;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use serde::ser::{Serialize, SerializeMap, Serializer};

/// Nanoseconds since the profile's start.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Elapsed(pub u64);

impl Serialize for Elapsed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0 as f64 / 1e6)
    }
}

/// A position in a thread's table of frames.
#[derive(Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
pub struct FrameIndex(pub u32);

/// One more than a position in a [`StackTable`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StackIndex(NonZeroU32);

impl StackIndex {
    fn position(self) -> usize {
        self.0.get() as usize - 1
    }
}

impl Serialize for StackIndex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.position().serialize(serializer)
    }
}

/// A thread's stacks, each a frame and the stack that called it.
#[derive(Default)]
pub struct StackTable {
    rows: Vec<(Option<StackIndex>, FrameIndex)>,
    known: HashTable<StackIndex>,
}

impl StackTable {
    pub fn intern(&mut self, prefix: Option<StackIndex>, frame: FrameIndex) -> StackIndex {
        let (rows, row) = (&mut self.rows, (prefix, frame));
        let entry = self.known.entry(
            FxBuildHasher.hash_one(row),
            |known| rows[known.position()] == row,
            |known| FxBuildHasher.hash_one(rows[known.position()]),
        );
        let add = || {
            let index = StackIndex(NonZeroU32::MIN.saturating_add(rows.len() as u32));
            rows.push(row);
            index
        };
        *entry.or_insert_with(add).get()
    }
}

impl Serialize for StackTable {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut table, rows) = (serializer.serialize_map(None)?, self.rows.iter());
        table.serialize_entry("length", &rows.len())?;
        table.serialize_entry("prefix", &Column(rows.clone().map(|row| row.0)))?;
        table.serialize_entry("frame", &Column(rows.map(|row| row.1)))?;
        table.end()
    }
}

/// A sample of a thread.
pub struct StackSample {
    pub stack: Option<StackIndex>,
    pub weight: i32,
    /// The CPU time that it stands for.
    pub cpu_ns: u64,
}

/// The samples of a thread, or the amounts of a counter.
pub struct Series<T>(pub Vec<(Elapsed, T)>);

impl<T> Series<T> {
    /// The format wants them in time order, and a wait is told only when it ends.
    pub fn sort(&mut self) {
        if !self.0.is_sorted_by_key(|row| row.0) {
            self.0.sort_by_key(|row| row.0);
        }
    }

    fn begin<S: Serializer>(&self, serializer: S) -> Result<S::SerializeMap, S::Error> {
        let deltas = self.0.iter().scan(0, |last, (time, _)| {
            Some(Elapsed(time.0 - std::mem::replace(last, time.0)))
        });
        let mut table = serializer.serialize_map(None)?;
        table.serialize_entry("length", &self.0.len())?;
        table.serialize_entry("timeDeltas", &Column(deltas))?;
        Ok(table)
    }
}

impl Serialize for Series<StackSample> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut table, rows) = (self.begin(serializer)?, self.0.iter().map(|row| &row.1));
        table.serialize_entry("weightType", "samples")?;
        table.serialize_entry("stack", &Column(rows.clone().map(|row| row.stack)))?;
        table.serialize_entry("weight", &Column(rows.clone().map(|row| row.weight)))?;
        table.serialize_entry("threadCPUDelta", &Column(rows.map(|row| row.cpu_ns / 1000)))?;
        table.end()
    }
}

impl Serialize for Series<f64> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut table, rows) = (self.begin(serializer)?, self.0.iter());
        table.serialize_entry("count", &Column(rows.clone().map(|row| row.1)))?;
        table.serialize_entry("number", &Column(rows.map(|_| 0)))?;
        table.end()
    }
}

/// A list whose items are made as they are written.
pub struct Column<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Column<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}
