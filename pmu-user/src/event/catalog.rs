//! Every event name that a machine knows.

use std::path::Path;

use super::Group;
use crate::error::Result;
use crate::machine::Machine;

/// Resolves event lists for one machine. Vendor tables are loaded when a name first needs them.
pub struct Catalog<'m> {
    machine: &'m Machine,
}

impl<'m> Catalog<'m> {
    /// `events_dir` replaces the user's cache as the place of the vendor tables.
    pub fn new(machine: &'m Machine, events_dir: Option<&Path>) -> Self {
        todo!("{machine:?}{events_dir:?}")
    }

    /// Encodes event lists, one for each use of `-e`. No group that it returns spans PMUs
    /// because of hybrid cores or uncore boxes: such a group is repeated for each.
    pub fn parse(&self, lists: &[impl AsRef<str>]) -> Result<Vec<Group>> {
        todo!("{}", lists.len())
    }

    /// Warnings about what has been parsed so far.
    pub fn take_warnings(&self) -> Vec<String> {
        todo!()
    }
}
