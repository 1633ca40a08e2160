//! Records to and from `perf.data`.
