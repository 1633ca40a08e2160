//! The `pmu` command.

fn main() {}
