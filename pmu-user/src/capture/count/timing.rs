//! perf's `duration_time`, `user_time` and `system_time`, in place of their dummy events' counts.

use std::collections::BTreeMap;

use pmu_common::accounting::Reading;

use super::Snapshot;
use super::snapshot::{Fault, ReadingId};
use crate::capture::target::CommandExit;
use crate::event::Timing;

impl Snapshot {
    /// Gives each time one cell, at its first site. Only a `command` that has ended has CPU times.
    pub fn put_timings(&mut self, command: Option<CommandExit>) {
        let mut firsts = BTreeMap::new();
        let timings = (self.cells).extract_if(.., |_, cell| cell.source.event.timing.is_some());
        for (id, cell) in timings {
            firsts.entry(ReadingId { site: 0, ..id }).or_insert(cell);
        }
        for (id, mut cell) in firsts {
            let time = cell.source.event.timing.and_then(|timing| match timing {
                Timing::Duration => Some(self.elapsed),
                Timing::User => command.map(|outcome| outcome.user),
                Timing::System => command.map(|outcome| outcome.system),
            });
            let elapsed = self.elapsed.as_nanos() as u64;
            cell.reading = time.map_or(Reading::default(), |time| Reading {
                value: time.as_nanos() as u64,
                enabled: elapsed,
                running: elapsed,
            });
            (cell.gap_ns, cell.fault) = (0, time.is_none().then_some(Fault::NoCpuTimes));
            self.cells.insert(id, cell);
        }
    }
}
