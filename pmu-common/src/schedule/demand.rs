//! What one event asks of a PMU.

use super::Counters;

/// A value that an event needs in a register beside its counter, such as an offcore response.
/// Events with equal values share a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    /// What the register must hold.
    pub value: u64,
    /// The register that the event's code names, below 8. It is tried first.
    pub register: u8,
    /// A bit for each other register that could hold the value.
    pub alternatives: u8,
}

impl Claim {
    /// The registers in the order in which the kernel tries them.
    pub(super) fn choices(self) -> impl Iterator<Item = usize> {
        let others = (0..8).filter(move |register| self.alternatives >> register & 1 == 1);
        core::iter::once(usize::from(self.register)).chain(others)
    }
}

/// What one event needs in order to count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Demand {
    /// The counters that could count it.
    pub counters: Counters,
    /// It also takes the counter after its own, as AMD's wide events do.
    pub paired: bool,
    /// While it runs, half of the general counters are left to the SMT sibling. This is the
    /// kernel's answer to an erratum of Sandy Bridge to Haswell.
    pub halves: bool,
    /// The extra register that it needs.
    pub claim: Option<Claim>,
}

impl Demand {
    /// A demand for any one of `counters`, and nothing else.
    pub fn any_of(counters: Counters) -> Self {
        Self {
            counters,
            ..Self::default()
        }
    }
}
