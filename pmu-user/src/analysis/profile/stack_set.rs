//! Lists of frames, each kept once, in one buffer.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// A list of one [`StackSet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(u32);

#[derive(Clone)]
pub struct StackSet<T> {
    frames: Vec<T>,
    /// Where each list starts, and where the last one ends.
    bounds: Vec<usize>,
    known: HashTable<StackId>,
}

impl<T: Copy + Eq + Hash> StackSet<T> {
    pub fn new() -> Self {
        Self {
            frames: Vec::new(),
            bounds: vec![0],
            known: HashTable::new(),
        }
    }

    pub fn get(&self, id: StackId) -> &[T] {
        list(&self.frames, &self.bounds, id)
    }

    pub fn intern(&mut self, stack: &[T]) -> StackId {
        let (frames, bounds) = (&mut self.frames, &mut self.bounds);
        let entry = self.known.entry(
            FxBuildHasher.hash_one(stack),
            |&id| list(frames, bounds, id) == stack,
            |&id| FxBuildHasher.hash_one(list(frames, bounds, id)),
        );
        let add = || {
            frames.extend_from_slice(stack);
            bounds.push(frames.len());
            StackId(bounds.len() as u32 - 2)
        };
        *entry.or_insert_with(add).get()
    }
}

fn list<'a, T>(frames: &'a [T], bounds: &[usize], StackId(index): StackId) -> &'a [T] {
    &frames[bounds[index as usize]..bounds[index as usize + 1]]
}
