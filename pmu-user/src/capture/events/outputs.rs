//! Where events send their records: to a BPF program, or to the kernel's ring of their CPU.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::Sender;

use super::spec::Role;
use crate::machine::Cpu;
use crate::record::EventIndex;
use crate::sys::PerfEvent;

/// The default serves events that only count.
#[derive(Default)]
pub struct Outputs {
    /// The samplers that have a program.
    pub programs: BTreeMap<EventIndex, OwnedFd>,
    pub ring_owners: BTreeMap<Cpu, PerfEvent>,
    /// Those of the rings for [`Role::StackCopy`].
    pub copy_ring_owners: BTreeMap<Cpu, PerfEvent>,
    pub ids: Option<Sender<IdChange>>,
}

/// Tells the rings' reader of the id that an event's records carry.
pub enum IdChange {
    Opened(u64, Role),
    Closed(u64),
}

/// An id that the reader knows, until this is dropped.
#[derive(Debug)]
pub struct KnownId(u64, Sender<IdChange>);

impl Drop for KnownId {
    fn drop(&mut self) {
        _ = self.1.send(IdChange::Closed(self.0));
    }
}

impl Outputs {
    pub(super) fn connect(
        &self,
        event: &PerfEvent,
        role: Role,
        cpu: Option<Cpu>,
    ) -> io::Result<Option<KnownId>> {
        match role {
            Role::Counter | Role::Clock => Ok(None),
            Role::Disabled => event.disable().map(|()| None),
            Role::Sampler(index) if self.programs.contains_key(&index) => {
                event.attach(self.programs[&index].as_fd()).map(|()| None)
            }
            Role::Sampler(_)
            | Role::SideBand
            | Role::Switches
            | Role::SwitchRecords
            | Role::StackCopy => {
                let owners = match role {
                    Role::StackCopy => &self.copy_ring_owners,
                    _ => &self.ring_owners,
                };
                let owner = cpu.and_then(|cpu| owners.get(&cpu));
                let unplugged = || io::Error::other("its CPU was not plugged in at the start");
                event.redirect(owner.ok_or_else(unplugged)?)?;
                let id = event.id()?;
                // Only a capture that is being dropped has stopped listening.
                let ids =
                    (self.ids.clone()).filter(|ids| ids.send(IdChange::Opened(id, role)).is_ok());
                Ok(ids.map(|ids| KnownId(id, ids)))
            }
        }
    }
}
