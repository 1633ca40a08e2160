//! One address of a stack.

/// An address of code, and how it came to be in a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeAddress {
    pub address: u64,
    /// Whether it is a return address, and so follows the instruction that matters.
    pub returned_to: bool,
}

impl CodeAddress {
    /// The same code at another address.
    pub fn at(self, address: u64) -> Self {
        Self { address, ..self }
    }

    /// An address inside the instruction that was running.
    pub fn instruction(self) -> u64 {
        self.address.saturating_sub(self.returned_to.into())
    }
}
