//! Runs a plan: opens events, loads BPF, follows hotplug and yields records and counts.
