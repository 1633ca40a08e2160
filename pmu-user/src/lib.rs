//! The pmu library.
