//! Where and when a stream of records was made.

use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use crate::record::{Header, Time, WallClock};

/// How far perf's own clock may be from the time since boot.
const DRIFT: Duration = Duration::from_secs(3600);

/// The evidence that is left for a file that has no build id.
#[derive(Clone, Copy)]
pub struct Provenance {
    pub live: bool,
    /// Whether the records came from this machine, for all that they tell.
    pub this_host: bool,
    /// Whether they also came from this release of the kernel.
    pub this_kernel: bool,
    /// No record is younger.
    pub written: Option<SystemTime>,
    start: Option<WallClock>,
}

impl Provenance {
    pub fn new(header: &Header, live: bool) -> Self {
        let (host, here) = (&header.host, rustix::system::uname());
        let this_host = host.name.is_empty() || host.name.as_bytes() == here.nodename().to_bytes();
        let this_release = host.kernel_release.as_bytes() == here.release().to_bytes();
        Self {
            live,
            this_host: live || this_host,
            this_kernel: live || (this_host && this_release),
            written: header.stored.written,
            start: host.wall_clock,
        }
    }

    /// A name for this run that no other has. perf's recordings have one only with `-k`.
    pub fn run(&self) -> Option<u64> {
        self.start.map(|start| start.time.0)
    }

    /// One moment on both clocks. In a live run it is now, as a suspend moves the two apart.
    fn clocks(&self) -> Option<WallClock> {
        match self.live {
            true => Some(WallClock::now()),
            false => self.start,
        }
    }

    /// The wall-clock time of a record, or of the start if the record is older.
    pub fn wall_time(&self, time: Time) -> Option<SystemTime> {
        self.clocks()?.wall_time(time.max(self.start?.time))
    }

    /// A moment that is not after a record, even where the recording has no wall clock.
    pub fn not_after(&self, time: Time) -> Option<SystemTime> {
        self.wall_time(time).or_else(|| {
            let boot = boot_time()?;
            let written = self.written.filter(|&written| written > boot)?;
            let guess = boot.checked_add(Duration::from_nanos(time.0))?;
            guess.min(written).checked_sub(DRIFT)
        })
    }

    /// A wall-clock time on the records' clock.
    pub fn time_of(&self, wall: SystemTime) -> Option<Time> {
        Some(self.clocks()?.time_of(wall))
    }
}

pub fn boot_time() -> Option<SystemTime> {
    SystemTime::now().checked_sub(clock_gettime(ClockId::Boottime).try_into().ok()?)
}
