//! Which data is slow, where it came from, and who fights over it.

mod accesses;
mod cache_lines;
mod fetches;
mod names;
mod profile;
#[cfg(test)]
mod tests;

pub use accesses::{Accesses, Latencies};
pub use names::{ProcessAddress, SymbolLabel};
pub use profile::{Keyed, Level, Locality, MemoryProfile, MemoryReport, Numa};
