//! What userspace knows of the state that BPF keeps for threads and goroutines.

/// The key of a clock, an open call or a tally.
pub type StateKey = [u64; 3];

/// The thread or process that the state is kept for.
pub fn owner_of(key: &StateKey) -> u32 {
    key[2] as u32
}
