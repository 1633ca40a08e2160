//! The events that follow one thread.

use super::Group;
use super::snapshot::Thread;
use crate::capture::open::{Failure, OpenError, Scope};
use crate::capture::open_group::{OpenGroup, Start};
use crate::error::Result;
use crate::event::Event;
use crate::machine::procfs;
use crate::record::Tid;

/// Each group's meters on one thread.
pub struct OnThread {
    pub thread: Thread,
    pub groups: Vec<OpenGroup>,
    /// Open if some group is pinned, whose own times stop when it loses its counter. It starts
    /// after the groups, and stops and is read before them, so that it is not ahead by chance.
    clock: OpenGroup,
}

impl OnThread {
    /// Threads that have ended are left out.
    pub fn open_all(
        groups: &[Group],
        tids: &[Tid],
        inherit: bool,
        start: Start,
    ) -> Result<Vec<Self>> {
        let clock = Vec::from_iter(groups.iter().any(Group::is_pinned).then(Event::user_clock));
        let open = |&tid: &Tid| -> Result<Self, OpenError> {
            let name = procfs::name(tid).unwrap_or_default().into();
            let open_group = |events: &[Event]| {
                let mut meters = OpenGroup::closed(events.len());
                meters
                    .open(events, Scope::Thread(tid, None), inherit, start)
                    .map(|()| meters)
            };
            Ok(Self {
                thread: Thread { tid, name },
                groups: (groups.iter().map(|group| open_group(&group.events)))
                    .collect::<Result<_, _>>()?,
                clock: open_group(&clock)?,
            })
        };
        let is_gone = |error: &OpenError| error.failure == Failure::Exited;
        let opened = tids.iter().map(open);
        let opened = opened.filter(|opened| !opened.as_ref().is_err_and(is_gone));
        Ok(opened.collect::<Result<_, _>>()?)
    }

    pub fn switch(&self, on: bool) -> Result<()> {
        let mut all = self.groups.iter().chain([&self.clock]);
        if on {
            all.try_for_each(|meters| meters.switch(true))
        } else {
            all.rev().try_for_each(|meters| meters.switch(false))
        }
    }

    /// `groups` are those that it was opened with.
    pub fn read(&mut self, groups: &[Group]) {
        self.clock.read();
        let due = self.clock.leader().map_or(0, |clock| clock.total().enabled);
        for (meters, group) in self.groups.iter_mut().zip(groups) {
            meters.read();
            if group.is_pinned() {
                meters.check_against(due);
            }
        }
    }
}
