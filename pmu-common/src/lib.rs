//! What pmu and its BPF programs share.
#![cfg_attr(not(test), no_std)]
pub mod memory;
pub mod placement;
