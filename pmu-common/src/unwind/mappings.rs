//! Tells BPF which table covers an address of a process.
//!
//! Userspace writes through `mmap`, since the kernel skips samples during a map call. Each entry is
//! sealed with its address space, so processes share buckets and a dead one's entries match nothing.

use core::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::accounting::Word;

/// How many [`Bucket`]s there are.
pub const BUCKETS: usize = 128;
/// How many mappings a bucket holds. The oldest makes way, and comes back when it is needed.
pub const BUCKET_ENTRIES: usize = 64;

#[inline(always)]
const fn mix(hash: u64, word: u64) -> u64 {
    (hash ^ word)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .rotate_left(31)
}

/// One process, from its start or an `exec` until the next.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(transparent)]
pub struct AddressSpace(u64);

impl AddressSpace {
    /// From the process's id, its `start_time` and its `self_exec_id`.
    #[inline(always)]
    pub const fn new(pid: u32, start_time: u64, exec_id: u64) -> Self {
        Self(mix(mix(mix(0, start_time), pid as u64), exec_id))
    }

    /// The position of its bucket.
    #[inline(always)]
    pub const fn bucket(self) -> u32 {
        (self.0 % BUCKETS as u64) as u32
    }
}

/// A table's key in the map of tables. None is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct TableId(pub u32);

impl TableId {
    /// Stands for code that has no table, and is left by its frame pointer.
    pub const FRAME_POINTERS: Self = Self(0);
}

/// A table, and where a process has the code that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct MappedTable {
    /// The address of its first row's code.
    pub base: u64,
    /// Which table.
    pub id: TableId,
    /// How many rows it has.
    pub rows: u32,
}

#[derive(Debug, Default)]
#[repr(C)]
struct Entry {
    start: Word,
    end: Word,
    base: Word,
    /// The table's id, and in the upper half its number of rows.
    table: Word,
    seal: Word,
}

#[inline(always)]
const fn seal(space: AddressSpace, [start, end, base, table]: [u64; 4]) -> u64 {
    mix(mix(mix(mix(space.0, start), end), base), table)
}

/// Mappings of the address spaces that hash to it.
#[derive(Debug)]
#[repr(C)]
pub struct Bucket {
    /// Raised when an entry is withdrawn, which outdates the rules that BPF has cached.
    generation: Word,
    inserted: Word,
    entries: [Entry; BUCKET_ENTRIES],
}

impl Bucket {
    /// What BPF combines with an address to make the key of its cached rule.
    #[inline(always)]
    pub fn cache_salt(&self, space: AddressSpace) -> u64 {
        mix(space.0, self.generation.get())
    }

    /// How many entries are in use.
    #[inline(always)]
    pub fn used(&self) -> u32 {
        self.inserted.get().min(BUCKET_ENTRIES as u64) as u32
    }

    /// The table of the entry at `index`, if that is whole and covers `address` in `space`.
    #[inline(always)]
    pub fn get(&self, index: u32, space: AddressSpace, address: u64) -> Option<MappedTable> {
        let entry = &self.entries[index as usize % BUCKET_ENTRIES];
        let (start, end) = (entry.start.get(), entry.end.get());
        (start..end).contains(&address).then_some(())?;
        let (base, table) = (entry.base.get(), entry.table.get());
        (entry.seal.get() == seal(space, [start, end, base, table])).then_some(MappedTable {
            base,
            id: TableId(table as u32),
            rows: (table >> 32) as u32,
        })
    }

    /// Makes `table` the one for these addresses, unless it is already.
    pub fn publish(&self, space: AddressSpace, addresses: Range<u64>, table: MappedTable) {
        let found = |address| (0..self.used()).find_map(|index| self.get(index, space, address));
        if [addresses.start, addresses.end - 1].map(found) == [Some(table); 2] {
            return;
        }
        self.clear(space, &addresses);
        let entry = &self.entries[self.inserted.get() as usize % BUCKET_ENTRIES];
        let id_and_rows = u64::from(table.id.0) | u64::from(table.rows) << 32;
        let words = [addresses.start, addresses.end, table.base, id_and_rows];
        for (word, value) in entry.words().into_iter().zip(words) {
            word.set(value);
        }
        entry.seal.set(seal(space, words));
        self.inserted.add(1);
    }

    /// Other code is now at these addresses.
    pub fn withdraw(&self, space: AddressSpace, addresses: &Range<u64>) {
        self.clear(space, addresses);
        self.generation.add(1);
    }

    /// Nothing that it holds can be trusted any longer.
    pub fn withdraw_all(&self) {
        self.entries.iter().for_each(|entry| entry.end.set(0));
        self.generation.add(1);
    }

    fn clear(&self, space: AddressSpace, addresses: &Range<u64>) {
        for entry in &self.entries {
            let words @ [start, end, ..] = entry.words().map(Word::get);
            if start < addresses.end
                && addresses.start < end
                && entry.seal.get() == seal(space, words)
            {
                entry.end.set(0);
            }
        }
    }
}

impl Entry {
    fn words(&self) -> [&Word; 4] {
        [&self.start, &self.end, &self.base, &self.table]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An entry serves its own address space, until it is replaced or withdrawn.
    #[test]
    fn an_entry_belongs_to_one_address_space() {
        let bucket = Bucket {
            generation: Word::default(),
            inserted: Word::default(),
            entries: core::array::from_fn(|_| Entry::default()),
        };
        let [before, after_exec] = [1, 2].map(|exec| AddressSpace::new(7, 1000, exec));
        let [old, new] = [1, 2].map(|id| MappedTable {
            base: 100,
            id: TableId(id),
            rows: 9,
        });
        let find =
            |space, address| (0..bucket.used()).find_map(|at| bucket.get(at, space, address));
        bucket.publish(before, 100..200, old);
        bucket.publish(before, 100..200, old);
        assert_eq!(bucket.used(), 1);
        assert_eq!(
            [99, 100, 200].map(|at| find(before, at)),
            [None, Some(old), None]
        );
        assert_eq!(find(after_exec, 150), None);

        bucket.publish(after_exec, 100..200, old);
        bucket.publish(before, 100..200, new);
        assert_eq!(find(before, 150), Some(new));
        let salt = bucket.cache_salt(before);
        bucket.withdraw(before, &(199..300));
        assert_eq!(
            [before, after_exec].map(|space| find(space, 150)),
            [None, Some(old)]
        );
        assert_ne!(bucket.cache_salt(before), salt);
    }
}
