//! A PMU's counters, and sets of them.

use core::fmt;
use core::ops::{BitAnd, BitOr};

const FIRST_FIXED: u8 = 32;
const FIRST_METRIC: u8 = 48;

/// One counter of a PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counter {
    /// A programmable counter.
    General(u8),
    /// A counter that is wired to one event.
    Fixed(u8),
    /// A field of Intel's topdown register.
    Metric(u8),
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::General(index) => write!(f, "gp{index}"),
            Self::Fixed(index) => write!(f, "fixed{index}"),
            Self::Metric(index) => write!(f, "metric{index}"),
        }
    }
}

/// A set of counters, with room for 32 general, 16 fixed and 16 metric ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counters(u64);

impl Counters {
    /// No counter.
    pub const NONE: Self = Self(0);
    /// Every general counter that a PMU could have.
    pub const ANY_GENERAL: Self = Self::general(u32::MAX);

    /// The general counters whose bits are set in `mask`.
    pub const fn general(mask: u32) -> Self {
        Self(mask as u64)
    }

    /// The fixed counters whose bits are set in `mask`.
    pub const fn fixed(mask: u16) -> Self {
        Self((mask as u64) << FIRST_FIXED)
    }

    /// The metric fields whose bits are set in `mask`.
    pub const fn metrics(mask: u16) -> Self {
        Self((mask as u64) << FIRST_METRIC)
    }

    /// The first `count` general counters.
    pub const fn first_general(count: u32) -> Self {
        Self::general(match u32::MAX.checked_shl(count) {
            Some(rest) => !rest,
            None => u32::MAX,
        })
    }

    /// How many counters the set has: the kernel's weight of a constraint.
    pub const fn len(self) -> u32 {
        self.0.count_ones()
    }

    /// Whether the set has no counter.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// This set less `other`.
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The general counters, then the fixed ones, then the metric fields.
    pub fn iter(self) -> impl Iterator<Item = Counter> {
        self.singles().filter_map(Self::first)
    }

    /// The lowest counter of the set.
    pub fn first(self) -> Option<Counter> {
        match self.0.trailing_zeros() as u8 {
            bit @ ..FIRST_FIXED => Some(Counter::General(bit)),
            bit @ FIRST_FIXED..FIRST_METRIC => Some(Counter::Fixed(bit - FIRST_FIXED)),
            bit @ FIRST_METRIC..64 => Some(Counter::Metric(bit - FIRST_METRIC)),
            _ => None,
        }
    }

    /// Each counter as a set of its own, lowest first.
    pub(super) fn singles(mut self) -> impl Iterator<Item = Self> {
        core::iter::from_fn(move || {
            let lowest = Self(self.0 & self.0.wrapping_neg());
            self = self.without(lowest);
            (!lowest.is_empty()).then_some(lowest)
        })
    }

    /// These counters and the one after each.
    pub(super) const fn with_next(self) -> Self {
        Self(self.0 | self.0 << 1)
    }
}

impl BitAnd for Counters {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Counters {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
