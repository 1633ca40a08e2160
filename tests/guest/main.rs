//! Tests that change or watch the whole machine. They run in the x86 guests, one at a time.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod full_disk;
mod ibs;
mod metrics;
mod models;
mod rights;
mod sampling;
mod scheduling;
mod service;
mod setgid;
mod stat_hotplug;
mod stat_models;

pmu_tests::only_in_a_guest!();
