//! Runs a plan: opens events, loads BPF, follows hotplug and yields records and counts.

pub mod bpf;
pub mod hotplug;
pub mod open;
pub mod procfs;
pub mod rights;
pub mod target;
