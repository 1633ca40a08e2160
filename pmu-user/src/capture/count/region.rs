//! Counting around a region of one's own code.

use super::{Aggregation, Count, Counters, CountingGroup, Snapshot, Totals};
use crate::capture::probe;
use crate::capture::rights::narrow_to_user;
use crate::error::Error;
use crate::event::Catalog;
use crate::machine::Machine;
use crate::plan::{Purpose, Request};

/// Counts events on the thread that made it, between [`start`](Self::start) and
/// [`stop`](Self::stop).
///
/// It needs no root. Without the right to watch the kernel it counts user code only, and the
/// names that it returns end in `:u`.
///
/// ```no_run
/// let mut region = pmu_user::Region::new("instructions,page-faults")?;
/// region.start()?;
/// let squares: Vec<u64> = (0..1_000_000).map(|n| n * n).collect();
/// for (event, count) in region.stop()? {
///     println!("{event}: {:?} ({})", count.value, count.status);
/// }
/// # Ok::<(), pmu_user::Error>(())
/// ```
pub struct Region {
    counters: Counters,
    stopped: Option<Snapshot>,
}

impl Region {
    /// Opens a list of events in the syntax of `pmu stat -e`.
    ///
    /// # Errors
    ///
    /// If an event is unknown, a group can never fit, or a right is missing. An event that this
    /// machine merely cannot count is no error: its count is
    /// [`NotSupported`](crate::Status::NotSupported).
    pub fn new(events: &str) -> Result<Self, Error> {
        let machine = Machine::current()?;
        let mut groups = Catalog::new(&machine, None).parse(&[events])?;
        narrow_to_user(groups.iter_mut().flat_map(|group| &mut group.events));
        let request = Request {
            purpose: Purpose::Count,
            groups,
            reads: Vec::new(),
        };
        // Each count carries the cause that the diagnostics would give.
        let groups = CountingGroup::all(
            &machine,
            &probe::plan(&machine, request, None)?,
            &mut Vec::new(),
        );
        Ok(Self {
            counters: Counters::on_this_thread(&machine, &groups)?,
            stopped: None,
        })
    }

    /// Counts from zero.
    pub fn start(&mut self) -> Result<(), Error> {
        self.stopped = None;
        self.counters.begin()
    }

    /// Each event's name and its count since the start, in the order of the list.
    pub fn read(&self) -> Result<Vec<(String, Count)>, Error> {
        let snapshot = self
            .stopped
            .clone()
            .map_or_else(|| self.counters.read(), Ok)?;
        let rows = Totals::new(&snapshot, Aggregation::default()).rows;
        let totals = rows.into_iter().flat_map(|row| row.totals);
        Ok(totals.map(|total| (total.name, total.count)).collect())
    }

    /// Stops counting, and gives what [`read`](Self::read) gives from then on.
    pub fn stop(&mut self) -> Result<Vec<(String, Count)>, Error> {
        if self.stopped.is_none() {
            self.stopped = Some(self.counters.pause()?);
        }
        self.read()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status;

    const PAGES: usize = 500;

    /// Takes a fault in each of `PAGES` fresh pages.
    fn fault() {
        let page = rustix::param::page_size();
        let mut memory = memmap2::MmapMut::map_anon(PAGES * page).unwrap();
        memory.advise(memmap2::Advice::NoHugePage).ok();
        memory.iter_mut().step_by(page).for_each(|byte| *byte = 1);
    }

    /// The first touches of the test's own code and heap are faults too.
    #[track_caller]
    fn assert_rounds(counts: &[(String, Count)], rounds: usize) {
        let least = (rounds * PAGES) as u64;
        assert!(
            (least..least + 100).contains(&counts[0].1.value.unwrap()),
            "{counts:?}"
        );
        assert_eq!(
            [counts[0].1.status, counts[1].1.status],
            [Status::Exact, Status::NotSupported]
        );
    }

    /// Only this thread's faults between start and stop are counted, and a restart is from zero.
    #[test]
    fn a_region_counts_its_own_faults() {
        let mut region = Region::new("page-faults,software/config=999/").unwrap();
        fault();
        assert_eq!(region.read().unwrap()[0].1.value, None);
        region.start().unwrap();
        fault();
        assert_rounds(&region.read().unwrap(), 1);
        std::thread::spawn(fault).join().unwrap();
        fault();
        let stopped = region.stop().unwrap();
        assert_rounds(&stopped, 2);
        fault();
        assert_eq!(region.read().unwrap(), stopped);
        region.start().unwrap();
        fault();
        assert_rounds(&region.stop().unwrap(), 1);
    }
}
