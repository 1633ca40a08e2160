//! Sums of sampled accesses, in bounded memory.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::Serialize;

/// Latencies, exactly: each distinct value in rising order, with how often it was seen.
#[derive(Clone, Debug, Default)]
pub struct Latencies(Vec<(u64, u64)>);

/// A summary of latencies in cycles. Percentiles are by nearest rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Latency {
    /// The samples that had a latency.
    pub samples: u64,
    pub total: u64,
    pub p50: u64,
    pub p90: u64,
    pub p99: u64,
    pub max: u64,
}

impl Latencies {
    pub fn add(&mut self, cycles: u64, times: u64) {
        match self.0.binary_search_by_key(&cycles, |&(value, _)| value) {
            Ok(position) => self.0[position].1 += times,
            Err(position) => self.0.insert(position, (cycles, times)),
        }
    }

    pub fn total(&self) -> u64 {
        let products = self
            .0
            .iter()
            .map(|&(value, times)| value.saturating_mul(times));
        products.fold(0, u64::saturating_add)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn summary(&self) -> Option<Latency> {
        let samples: u64 = self.0.iter().map(|(_, times)| times).sum();
        let percentile = |percent: u64| {
            let mut seen = 0;
            let found = self.0.iter().find(|(_, times)| {
                seen += times;
                100 * seen >= percent * samples
            });
            found.map(|&(value, _)| value)
        };
        Some(Latency {
            samples,
            total: self.total(),
            p50: percentile(50)?,
            p90: percentile(90)?,
            p99: percentile(99)?,
            max: percentile(100)?,
        })
    }
}

impl Serialize for Latencies {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.summary().serialize(serializer)
    }
}

/// The accesses of one row.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Accesses {
    pub samples: u64,
    pub loads: u64,
    /// An instruction that both loads and stores counts as both.
    pub stores: u64,
    /// Loads that found the line modified in another cache.
    pub hitm: u64,
    /// Loads that another cache served, whether or not the CPU tells the line's state.
    pub transfers: u64,
    #[serde(skip_serializing_if = "Latencies::is_empty")]
    pub latency: Latencies,
}

impl Accesses {
    pub fn merge(&mut self, other: &Self) {
        self.samples += other.samples;
        self.loads += other.loads;
        self.stores += other.stores;
        self.hitm += other.hitm;
        self.transfers += other.transfers;
        for &(cycles, times) in &other.latency.0 {
            self.latency.add(cycles, times);
        }
    }

    /// What makes one row matter more than another.
    pub fn cost(&self) -> (u64, u64) {
        (self.latency.total(), self.samples)
    }
}

/// Accesses by key. When it is full it forgets the keys that were seen least, and counts that.
pub struct AccessTable<Key> {
    pub rows: FxHashMap<Key, Accesses>,
    pub forgotten: u64,
}

impl<Key> Default for AccessTable<Key> {
    fn default() -> Self {
        Self {
            rows: FxHashMap::default(),
            forgotten: 0,
        }
    }
}

impl<Key: Eq + Hash> AccessTable<Key> {
    pub const MAX_KEYS: usize = if cfg!(test) { 1 << 10 } else { 1 << 20 };

    pub fn add(&mut self, key: Key, access: &Accesses) {
        let mut least = 1;
        if self.rows.len() == Self::MAX_KEYS {
            while self.rows.len() > Self::MAX_KEYS / 2 {
                let rare = self.rows.extract_if(|_, row| row.samples <= least);
                self.forgotten += rare.map(|(_, row)| row.samples).sum::<u64>();
                least *= 2;
            }
        }
        self.rows.entry(key).or_default().merge(access);
    }
}
