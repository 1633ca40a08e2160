//! Who reads an uncore domain, and how its value reaches samples on the domain's other CPUs.

use super::Word;

/// The most uncore counters that a sample carries.
pub const MAX_UNCORE: usize = 8;
/// The most boxes that one uncore counter adds up in one domain.
pub const MAX_BOXES: usize = 128;

/// An uncore total and when it was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// The raw count since the start.
    pub total: u64,
    /// Nanoseconds of `CLOCK_MONOTONIC`.
    pub time: u64,
}

impl Snapshot {
    /// Ties the two words together. It is never 0, which marks a copy that was never written.
    #[inline(always)]
    fn checksum(self) -> u64 {
        let mixed = self.total.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed.rotate_left(31) ^ self.time)
            .wrapping_mul(0xbf58_476d_1ce4_e5b9)
            .rotate_left(29)
            | 1
    }
}

/// A snapshot with its checksum. Without barriers another CPU may see the stores in any order, which
/// defeats a sequence count; a checksum shows a mixture whatever the order.
#[derive(Debug, Default)]
#[repr(C)]
struct Checksummed {
    total: Word,
    time: Word,
    checksum: Word,
}

impl Checksummed {
    #[inline(always)]
    fn open(&self) -> Option<Snapshot> {
        let snapshot = Snapshot {
            total: self.total.get(),
            time: self.time.get(),
        };
        (snapshot.checksum() == self.checksum.get()).then_some(snapshot)
    }
}

/// One uncore counter in one domain: who reads it, from which slots, and what it last showed.
#[derive(Debug, Default)]
#[repr(C)]
pub struct DomainCounter {
    /// One more than the owner CPU; 0 while the domain has none or its slots are being changed.
    owner: Word,
    first_slot: Word,
    boxes: Word,
    /// What the domain's dead events had counted.
    carried: Word,
    /// The older copy is the one that gets overwritten, so a reader that interrupts the writer
    /// still finds the other whole.
    copies: [Checksummed; 2],
}

impl DomainCounter {
    /// Stops the reading, so that userspace can change the slots.
    pub fn unassign(&self) {
        self.owner.set(0);
    }

    /// Makes `cpu` the one that reads `boxes` slots from `first_slot` on.
    pub fn assign(&self, cpu: u32, first_slot: u32, boxes: u32, carried: u64) {
        self.first_slot.set(first_slot.into());
        self.boxes.set(boxes.into());
        self.carried.set(carried);
        self.owner.set(u64::from(cpu) + 1);
    }

    /// A timer tick on `cpu`. Only the owner reads, and it publishes only if every box answered.
    #[inline(always)]
    pub fn tick(&self, cpu: u32, time: u64, read: impl Fn(u64) -> Option<u64>) -> Option<()> {
        let owns = || self.owner.get() == u64::from(cpu) + 1;
        owns().then_some(())?;
        let (first_slot, boxes, carried) =
            (self.first_slot.get(), self.boxes.get(), self.carried.get());
        let mut total = carried;
        for index in 0..MAX_BOXES as u64 {
            if index >= boxes {
                break;
            }
            total = total.wrapping_add(read(first_slot.wrapping_add(index))?);
        }
        // Userspace may have replaced the events meanwhile.
        (owns() && self.carried.get() == carried).then_some(())?;

        let [first, second] = &self.copies;
        let older = if first.time.get() <= second.time.get() {
            first
        } else {
            second
        };
        older.total.set(total);
        older.time.set(time);
        older.checksum.set(Snapshot { total, time }.checksum());
        Some(())
    }

    /// The newest whole snapshot.
    #[inline(always)]
    pub fn latest(&self) -> Option<Snapshot> {
        let [first, second] = &self.copies;
        match (first.open(), second.open()) {
            (Some(first), Some(second)) if first.time < second.time => Some(second),
            (Some(first), Some(_)) => Some(first),
            (None, Some(second)) => Some(second),
            // The writer is at the second, so it may have renewed the first since that was read.
            (_, None) => first.open(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use proptest::prelude::*;

    use super::super::word::interrupts;
    use super::*;

    /// Publishes a total that is a known function of the time.
    fn tick(domain: &DomainCounter, time: u64) {
        domain.tick(3, time, |slot| Some(time * slot)).unwrap();
    }

    fn assert_whole(snapshot: Snapshot, earliest: u64) {
        assert_eq!(snapshot.total, 100 + snapshot.time * (10 + 11));
        assert!(snapshot.time >= earliest);
    }

    fn domain() -> Rc<DomainCounter> {
        let domain = Rc::new(DomainCounter::default());
        domain.assign(3, 10, 2, 100);
        domain
    }

    /// Another CPU, a unassigned domain and a box that does not answer publish nothing.
    #[test]
    fn only_the_owner_publishes_whole_totals() {
        let domain = domain();
        domain.tick(2, 1, Some);
        domain.tick(3, 1, |slot| (slot == 10).then_some(1));
        domain.unassign();
        domain.tick(3, 1, Some);
        assert_eq!(domain.latest(), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// A reader that interrupts the writer anywhere gets this snapshot or the one before.
        #[test]
        fn an_interrupting_reader_sees_a_whole_snapshot(points in prop::collection::vec(0..14usize, 1..20)) {
            let domain = domain();
            tick(&domain, 1);
            for (time, at) in (2..).zip(points) {
                let reader = Rc::clone(&domain);
                let read = move || assert_whole(reader.latest().unwrap(), time - 1);
                interrupts::during(at, read, || tick(&domain, time));
            }
        }

        /// A reader that any number of writes overtake never gets a mixture.
        #[test]
        fn an_overtaken_reader_sees_no_mixture(before in 1..4u64, writes in 1..4u64, at in 0..7usize) {
            let domain = domain();
            (1..=before).for_each(|time| tick(&domain, time));
            let writer = Rc::clone(&domain);
            let write = move || (1..=writes).for_each(|step| tick(&writer, before + step));
            assert_whole(interrupts::during(at, write, || domain.latest()).unwrap(), before);
        }
    }
}
