//! Unwinding user stacks. BPF and the recorder take the same steps, by the same rules.
//!
//! The recorder reduces each binary's call frame information to a table of [`Row`]s, and tells BPF
//! in a [`Bucket`] where a process has mapped it. BPF steps a [`Frame`] until it reaches the
//! thread's first one, or meets something that it cannot do. The recorder goes on from there.

mod frame;
mod mappings;
mod rule;

pub use frame::{Arch, Frame};
pub use mappings::{AddressSpace, BUCKET_ENTRIES, BUCKETS, Bucket, MappedTable, TableId};
pub use rule::{Row, Rule, RuleKind, Tracked};
