//! Walks the user stack by the binaries' tables, for as far as it can.
//!
//! All that changes during a walk lies in a map. The verifier then sees each round of a loop alike,
//! and checks it once.

use core::ffi::c_void;
use core::ptr::NonNull;

use pmu_common::ring::MAX_USER_FRAMES;
use pmu_common::unwind::{
    AddressSpace, Arch, Bucket, Frame, MappedTable, Row, Rule, RuleKind, TableId, Tracked,
};

use super::stack_block::StackBlock;
use crate::kernel::repeat;
use crate::maps::{TABLES, find, find_in, mappings};

#[cfg(bpf_target_arch = "x86_64")]
const ARCH: Arch = Arch::X86_64;
#[cfg(bpf_target_arch = "aarch64")]
const ARCH: Arch = Arch::Aarch64;

const CACHE_BITS: u32 = 11;
/// A binary search of any table ends in this many steps.
const MOST_HALVINGS: u32 = u32::BITS;

pub type Chain = [u64; MAX_USER_FRAMES];

/// One CPU's walk.
#[repr(C)]
pub struct Unwinder {
    /// Where the walk has come to.
    pub frame: Frame,
    /// How many entries the chain has.
    pub len: u64,
    is_whole: u64,
    space: AddressSpace,
    salt: u64,
    /// The frame pointer of the bare walk.
    link: u64,
    /// The search for a rule: the table, and the rows that are left of it.
    table: MappedTable,
    is_mapped: u32,
    first_row: u32,
    stack: StackBlock,
    /// Stacks repeat, so nearly every rule is found here, with no search.
    cache: [CachedRule; 1 << CACHE_BITS],
}

#[repr(C)]
struct CachedRule {
    key: u64,
    rule: Rule,
}

struct Walk<'a> {
    unwinder: &'a mut Unwinder,
    chain: &'a mut Chain,
    bucket: &'a Bucket,
}

struct Search<'a> {
    unwinder: &'a mut Unwinder,
    table: NonNull<c_void>,
}

impl Unwinder {
    /// Fills `chain` from `self.frame` on, and says whether that reached the thread's first frame.
    /// If not, its last entry is the frame to go on from.
    #[inline(always)]
    pub fn walk(&mut self, space: AddressSpace, chain: &mut Chain) -> Option<bool> {
        let bucket = mappings(space)?;
        (self.len, self.is_whole) = (0, 0);
        self.stack.clear();
        (self.space, self.salt) = (space, bucket.cache_salt(space));
        let unwinder = &mut *self;
        let mut walk = Walk {
            unwinder,
            chain,
            bucket,
        };
        repeat(MAX_USER_FRAMES as u32, step, &mut walk);
        if self.is_whole != 0 {
            return Some(true);
        }
        self.frame
            .load_registers(|address| self.stack.read(address));
        Some(false)
    }

    /// Adds a bare walk of the frame pointers, for the recorder to check. It reaches what a copy
    /// does not: another stack, or the rest of one for which the ring has no room.
    #[inline(always)]
    pub fn add_links(&mut self, chain: &mut Chain) -> Option<()> {
        self.link = self
            .frame
            .register(Tracked::Fp, |address| self.stack.read(address))?;
        let mut walk = Walk {
            bucket: mappings(self.space)?,
            unwinder: self,
            chain,
        };
        repeat(MAX_USER_FRAMES as u32, follow_link, &mut walk);
        Some(())
    }
}

extern "C" fn step(_: u32, walk: &mut Walk) -> u64 {
    walk.step().is_none().into()
}

extern "C" fn follow_link(_: u32, walk: &mut Walk) -> u64 {
    walk.follow_link().is_none().into()
}

extern "C" fn try_mapping(index: u32, walk: &mut Walk) -> u64 {
    let unwinder = &mut *walk.unwinder;
    let Some(table) = (walk.bucket).get(index, unwinder.space, unwinder.frame.instruction()) else {
        return 0;
    };
    (unwinder.table, unwinder.is_mapped) = (table, 1);
    1
}

extern "C" fn halve(_: u32, search: &mut Search) -> u64 {
    search.halve().is_none().into()
}

impl Walk<'_> {
    #[inline(always)]
    fn push(&mut self, address: u64) -> Option<()> {
        let len = self.unwinder.len;
        *self.chain.get_mut(len as usize)? = address;
        self.unwinder.len = len + 1;
        Some(())
    }

    #[inline(always)]
    fn step(&mut self) -> Option<()> {
        // Without a rule it takes one that no step can follow.
        let rule = self.rule().unwrap_or(Rule::of(RuleKind::Expression));
        self.push(self.unwinder.frame.entry(self.unwinder.len as usize, rule))?;
        if rule.is(RuleKind::Outermost) {
            self.unwinder.is_whole = 1;
            return None;
        }
        (self.unwinder.len < MAX_USER_FRAMES as u64).then_some(())?;
        let Unwinder { frame, stack, .. } = self.unwinder;
        frame.step(ARCH, rule, |address| stack.read(address))
    }

    #[inline(always)]
    fn follow_link(&mut self) -> Option<()> {
        // A fault costs as much as many frames, and most values that are no frame pointer are small.
        let link = Some(self.unwinder.link).filter(|&link| link > 1 << 16)?;
        let stack = &self.unwinder.stack;
        let (next, return_address) = (stack.read(link)?, stack.read(link.wrapping_add(8))?);
        self.unwinder.link = if next == link { 0 } else { next };
        self.push(return_address)
    }

    #[inline(always)]
    fn rule(&mut self) -> Option<Rule> {
        let key = self.unwinder.frame.instruction() ^ self.unwinder.salt;
        let slot = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - CACHE_BITS)) as usize;
        if self.unwinder.cache[slot].key != key {
            let rule = self.search()?;
            self.unwinder.cache[slot] = CachedRule { key, rule };
        }
        Some(self.unwinder.cache[slot].rule)
    }

    #[inline(always)]
    fn search(&mut self) -> Option<Rule> {
        self.unwinder.is_mapped = 0;
        repeat(self.bucket.used(), try_mapping, self);
        (self.unwinder.is_mapped != 0).then_some(())?;
        if self.unwinder.table.id == TableId::FRAME_POINTERS {
            return Some(Rule::of(RuleKind::FramePointer));
        }
        self.unwinder.first_row = 0;
        let mut search = Search {
            table: find(&TABLES, self.unwinder.table.id)?,
            unwinder: self.unwinder,
        };
        repeat(MOST_HALVINGS, halve, &mut search);
        let row: Row = search.word(search.unwinder.first_row)?;
        search.word(row.rule)
    }
}

impl Search<'_> {
    #[inline(always)]
    fn word<T: Copy>(&self, index: u32) -> Option<T> {
        // SAFETY: a table is an array of words, and both a row and a rule are any one word.
        find_in(self.table, index).map(|word| unsafe { word.cast().read() })
    }

    #[inline(always)]
    fn halve(&mut self) -> Option<()> {
        let half = Some(self.unwinder.table.rows / 2).filter(|&half| half != 0)?;
        let middle = self.unwinder.first_row + half;
        let row: Row = self.word(middle)?;
        let unwinder = &mut *self.unwinder;
        if u64::from(row.start)
            <= unwinder
                .frame
                .instruction()
                .wrapping_sub(unwinder.table.base)
        {
            unwinder.first_row = middle;
        }
        unwinder.table.rows -= half;
        Some(())
    }
}
