//! Address ranges in which a later one hides what it overlaps.

use std::collections::BTreeMap;
use std::ops::Range;

/// Disjoint ranges, each with a value. What remains of a cut range keeps its value.
#[derive(Clone, Debug)]
pub struct Ranges<T>(BTreeMap<u64, (u64, T)>);

impl<T> Default for Ranges<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Clone> Ranges<T> {
    /// Puts `value` over whatever was in `range`, and says whether anything was.
    pub fn insert(&mut self, range: Range<u64>, value: T) -> bool {
        let overlapped = self.clear(range.clone());
        if !range.is_empty() {
            self.0.insert(range.start, (range.end, value));
        }
        overlapped
    }

    /// Takes out whatever is in `range`, and says whether anything was.
    pub fn clear(&mut self, range: Range<u64>) -> bool {
        if range.is_empty() {
            return false;
        }
        let mut overlapped = false;
        while let Some((&start, (end, old))) = self.0.range(..range.end).next_back()
            && *end > range.start
        {
            let (end, old) = (*end, old.clone());
            self.0.remove(&start);
            if end > range.end {
                self.0.insert(range.end, (end, old.clone()));
            }
            if start < range.start {
                self.0.insert(start, (range.start, old));
            }
            overlapped = true;
        }
        overlapped
    }

    pub fn get(&self, address: u64) -> Option<&T> {
        Some(self.around(address)?.1)
    }

    pub fn get_mut(&mut self, address: u64) -> Option<&mut T> {
        let (_, (end, value)) = self.0.range_mut(..=address).next_back()?;
        (address < *end).then_some(value)
    }

    /// The range that holds `address`.
    pub fn around(&self, address: u64) -> Option<(Range<u64>, &T)> {
        let (&start, (end, value)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some((start..*end, value))
    }

    /// The parts of ranges that lie in `bounds`, in order.
    pub fn within(&self, bounds: Range<u64>) -> impl Iterator<Item = (Range<u64>, &T)> {
        let first = (self.around(bounds.start)).map_or(bounds.start, |(range, _)| range.start);
        (self.0.range(first..bounds.end.max(first))).map(move |(&start, (end, value))| {
            (start.max(bounds.start)..bounds.end.min(*end), value)
        })
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Drops the range that starts at `start`.
    pub fn remove(&mut self, start: u64) {
        self.0.remove(&start);
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values().map(|(_, value)| value)
    }

    /// The values of the ranges that start at or below `address`, nearest first.
    pub fn below(&self, address: u64) -> impl Iterator<Item = &T> {
        self.0.range(..=address).rev().map(|(_, (_, value))| value)
    }

    /// The values of the ranges that start at or above `address`, nearest first.
    pub fn above(&self, address: u64) -> impl Iterator<Item = &T> {
        self.0.range(address..).map(|(_, (_, value))| value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        /// Every address belongs to the last range that covered it, as in a plain array.
        #[test]
        fn the_last_range_wins(inserts in prop::collection::vec((0..40u64, 0..20u64), 0..12)) {
            let (mut ranges, mut model) = (Ranges::default(), [None; 60]);
            for (value, (start, len)) in inserts.into_iter().enumerate() {
                let cells = &mut model[start as usize..][..len as usize];
                let overlapped = ranges.insert(start..start + len, value);
                prop_assert_eq!(overlapped, cells.iter().any(Option::is_some));
                cells.fill(Some(value));
            }
            for (address, value) in model.iter().enumerate() {
                prop_assert_eq!(ranges.get(address as u64), value.as_ref());
            }
        }
    }
}
