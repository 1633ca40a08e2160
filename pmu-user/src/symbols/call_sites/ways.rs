//! Tells a measured function's own code from that of the functions which it tail-calls.

use rustc_hash::{FxHashMap, FxHashSet};

use super::patterns::Location;

/// How a call gets from body to body. Each is known by its start.
#[derive(Default)]
pub struct Ways {
    /// Into cold parts and the like, which nothing calls.
    within: FxHashMap<Location, Vec<Location>>,
}

impl Ways {
    pub fn add(&mut self, from: Location, to: Location) {
        self.within.entry(from).or_default().push(to);
    }

    /// The bodies that those at `starts` reach without a tail call, and themselves.
    pub fn own_bodies(&self, starts: impl Iterator<Item = Location>) -> FxHashSet<Location> {
        let (mut own, mut pending) = (FxHashSet::default(), Vec::from_iter(starts));
        while let Some(body) = pending.pop() {
            if own.insert(body) {
                pending.extend(self.within.get(&body).into_iter().flatten());
            }
        }
        own
    }
}
