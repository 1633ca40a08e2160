//! The read schedule: what a CPU reads, for whom, and from which generation of its events.
//!
//! Userspace publishes this state and the BPF programs step it. All of it lives in shared maps,
//! so it is made of [`Word`]s, and every transition is safe to interrupt between any two of them.

mod ledger;
mod life;
mod scale;
mod uncore;
mod word;

pub use ledger::{Account, Counters, Ledger, MAX_COUNTERS, Missing, Place, Thread, ThreadKey};
pub use life::{Generation, Life};
pub use scale::Reading;
pub use uncore::{MAX_BOXES, MAX_UNCORE, Snapshot, Station};
pub use word::Word;
