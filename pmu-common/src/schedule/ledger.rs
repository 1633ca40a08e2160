//! Charges a CPU's counters to the threads that run on it.
//!
//! The counters belong to the CPU, because BPF cannot read inherited ones. At each context
//! switch and each sample, what they gained goes to the running thread's [`Account`], and a sample
//! then empties that account. So a thread's deltas add up to what it used, wherever it ran.

use super::{Generation, Word};

/// The most counters that a sample carries for its thread.
pub const MAX_COUNTERS: usize = 16;

/// Names a thread among those that have accounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct ThreadKey(pub u32);

/// The counters of the CPU that the code runs on.
pub trait Counters {
    /// How many slots are in use.
    fn slots(&self) -> usize;
    /// The generation of the events in the slots, or `None` while they are dead or missing.
    fn generation(&self) -> Option<Generation>;
    /// A slot's count, or `None` if its event is off the PMU.
    fn read(&self, slot: usize) -> Option<u64>;
}

/// Which of a sample's deltas are not known, and why.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Missing(pub u32);

impl Missing {
    /// All of them: the thread ran where nothing was counting for it.
    pub const UNWATCHED: Self = Self(1 << MAX_COUNTERS);
    /// All of them: the sample interrupted a switch, and left the account for the next one.
    pub const SWITCHING: Self = Self(2 << MAX_COUNTERS);

    /// One of them: its event was off the PMU.
    #[inline(always)]
    pub const fn off_pmu(slot: usize) -> Self {
        Self(1 << slot)
    }

    /// Whether `cause` applies.
    #[inline(always)]
    pub const fn has(self, cause: Self) -> bool {
        self.0 & cause.0 != 0
    }
}

/// What a thread has used since its previous sample. Only the CPU that runs it touches it.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Account {
    missing: Word,
    used: [Word; MAX_COUNTERS],
}

impl Account {
    #[inline(always)]
    fn mark(&self, missing: Missing) {
        self.missing.set(self.missing.get() | u64::from(missing.0));
    }
}

/// One CPU's book-keeping.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Ledger {
    /// Set during a switch, which a sample's NMI may interrupt.
    busy: Word,
    /// One more than the key of the thread that the CPU was last switched to; 0 before any.
    owner: Word,
    /// One more than the generation that `last` was read in; 0 if it was not read for the owner.
    basis: Word,
    /// The slots that were off the PMU when `last` was read.
    failed: Word,
    last: [Word; MAX_COUNTERS],
}

impl Ledger {
    /// The CPU passes from one thread to the next. `None` stands for a thread that is not
    /// watched, and between two of those nothing is read.
    #[inline(always)]
    pub fn switch(
        &self,
        counters: &impl Counters,
        from: Option<&Account>,
        to: ThreadKey,
        watched: bool,
    ) {
        self.busy.set(1);
        if from.is_some() || watched {
            self.settle(counters, from);
        }
        if !watched {
            self.basis.set(0);
        }
        self.owner.set(u64::from(to.0) + 1);
        self.busy.set(0);
    }

    /// Empties the sampled thread's account into `deltas`.
    #[inline(always)]
    pub fn sample(
        &self,
        counters: &impl Counters,
        thread: ThreadKey,
        account: &Account,
        deltas: &mut [u64; MAX_COUNTERS],
    ) -> Missing {
        if self.busy.get() != 0 {
            return Missing::SWITCHING;
        }
        // The switch is announced a little before it happens, and a sample in between finds its
        // thread already settled.
        let owner = self.owner.get();
        if owner == 0 || owner == u64::from(thread.0) + 1 {
            self.settle(counters, Some(account));
        }
        let slots = counters.slots();
        for (slot, (delta, used)) in deltas.iter_mut().zip(&account.used).enumerate() {
            if slot >= slots {
                break;
            }
            *delta = used.get();
            used.set(0);
        }
        let missing = Missing(account.missing.get() as u32);
        account.missing.set(0);
        missing
    }

    /// Reads the counters, and charges what they gained since the last reading.
    #[inline(always)]
    fn settle(&self, counters: &impl Counters, account: Option<&Account>) {
        let basis = counters
            .generation()
            .map_or(0, |generation| generation.0.wrapping_add(1));
        let continuous = basis != 0 && basis == self.basis.get();
        self.basis.set(basis);
        let slots = if basis == 0 { 0 } else { counters.slots() };
        let failed_before = self.failed.get();
        self.failed.set(0);
        for (slot, last) in self.last.iter().enumerate() {
            if slot >= slots {
                break;
            }
            match counters.read(slot) {
                Some(count) => {
                    if let Some(used) = account.and_then(|account| account.used.get(slot)) {
                        used.add(count.wrapping_sub(last.get()));
                    }
                    last.set(count);
                }
                None => self.failed.add(Missing::off_pmu(slot).0.into()),
            }
        }
        if let Some(account) = account {
            let off_pmu = Missing((failed_before | self.failed.get()) as u32);
            account.mark(if continuous {
                off_pmu
            } else {
                Missing::UNWATCHED
            });
        }
    }
}

#[cfg(test)]
mod tests;
