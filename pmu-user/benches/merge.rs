//! Simulates draining on machines of up to 512 CPUs: the real merge, on rings in plain memory.
//!
//! Every CPU samples in step, so each record comes from another ring than the last: the worst case.

#[path = "../src/capture/sample/merge.rs"]
mod merge;

mod record {
    pub use pmu_user::Time;
}

use std::time::Instant;

use merge::{Lanes, Merge};
use record::Time;

const RECORDS: usize = 4_000_000;

/// A sample with a short stack; its time comes first.
type Slot = [u64; 16];

struct Rings(Vec<std::vec::IntoIter<Slot>>);

impl Lanes for Rings {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn head(&mut self, lane: usize) -> Option<Time> {
        self.0[lane].as_slice().first().map(|slot| Time(slot[0]))
    }
}

fn main() {
    for cpus in [2, 8, 64, 512] {
        let ring = |cpu| {
            Vec::from_iter((cpu..RECORDS).step_by(cpus).map(|time| [time as u64; 16])).into_iter()
        };
        let mut rings = Rings((0..cpus).map(ring).collect());
        let (mut merge, start) = (Merge::default(), Instant::now());
        merge.begin(&mut rings, Time(u64::MAX));
        while let Some(lane) = merge.next(&mut rings) {
            std::hint::black_box(rings.0[lane].next());
        }
        println!(
            "{cpus:3} CPUs: {:.0} ns to merge a record",
            start.elapsed().as_nanos() as f64 / RECORDS as f64
        );
    }
}
