//! Where and when a stream of records was made.

use std::time::SystemTime;

use crate::record::{Header, Host, Time};

/// The evidence that is left for a binary that has no build id.
pub struct Recording {
    pub live: bool,
    /// Whether the records came from this machine, for all that they tell.
    pub this_host: bool,
    /// Whether they also came from this release of the kernel.
    pub this_kernel: bool,
    host: Host,
}

impl Recording {
    pub fn new(header: &Header, live: bool) -> Self {
        let (host, here) = (&header.host, rustix::system::uname());
        let this_host = host.name.is_empty() || host.name.as_bytes() == here.nodename().to_bytes();
        let this_release = host.kernel_release.as_bytes() == here.release().to_bytes();
        Self {
            live,
            this_host: live || this_host,
            this_kernel: live || (this_host && this_release),
            host: host.clone(),
        }
    }

    /// The wall-clock time of a record, or of the start if the record is older.
    pub fn wall_time(&self, time: Time) -> Option<SystemTime> {
        self.host.wall_time(time.max(self.host.wall_clock?.1))
    }

    /// A name for this run that no other has.
    pub fn run(&self) -> Option<u64> {
        self.host.wall_clock.map(|(_, start)| start.0)
    }
}
