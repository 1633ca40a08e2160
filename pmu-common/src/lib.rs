//! What pmu and its BPF programs share.
#![cfg_attr(not(test), no_std)]
pub mod maps;
pub mod memory;
pub mod placement;
pub mod ring;
pub mod schedule;
