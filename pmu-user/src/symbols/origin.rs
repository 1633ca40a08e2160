//! What is asked of a resolver, and how far its records are from this machine and moment.

use std::collections::BTreeSet;
use std::time::SystemTime;

use crate::record::{Header, Host, Time};

/// How a [`Resolver`](super::Resolver) works.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether the records are made right now, so that `/proc` describes their processes.
    pub live: bool,
    /// Whether inlined functions get frames of their own.
    pub inlined: bool,
    /// Whether frames have source lines.
    pub lines: bool,
}

impl Options {
    /// For a file. Inlined frames are shown if it was made with `--call-graph dwarf`.
    pub fn recorded(header: &Header) -> Self {
        Self {
            live: false,
            inlined: header
                .events
                .iter()
                .any(|event| event.fields.user_stack_bytes > 0),
            lines: false,
        }
    }

    /// The same for a running capture.
    pub fn live(header: &Header) -> Self {
        Self {
            live: true,
            ..Self::recorded(header)
        }
    }
}

/// The evidence that is left for a binary that has no build id.
pub struct Origin {
    pub live: bool,
    /// Whether the records came from this machine, for all that they tell.
    pub this_host: bool,
    /// Whether they also came from this release of the kernel.
    pub this_kernel: bool,
    host: Host,
}

impl Origin {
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

/// Reasons for missing names, each given once.
#[derive(Default)]
pub struct Warnings {
    given: BTreeSet<String>,
    fresh: Vec<String>,
}

impl Warnings {
    /// More would bury the output, and a live run must not collect them for ever.
    const MOST: usize = 20;

    pub fn add(&mut self, warning: String) {
        if self.given.len() > Self::MOST || !self.given.insert(warning.clone()) {
            return;
        }
        self.fresh.push(match self.given.len() > Self::MOST {
            true => "more files have no symbols, and are not listed".to_owned(),
            false => warning,
        });
    }

    pub fn take(&mut self) -> Vec<String> {
        std::mem::take(&mut self.fresh)
    }
}
