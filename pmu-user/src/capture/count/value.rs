//! A count, with how far it can be trusted.

use std::fmt;
use std::sync::Arc;

/// How a [`Count`] relates to what really happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Status {
    /// Every occurrence was counted.
    Exact,
    /// The event shared a counter, and the value is an estimate for the whole time.
    Scaled,
    /// Some time or some CPU went unwatched, and the value lacks what happened there.
    Partial,
    /// The event was open but never ran, so there is no value.
    NotCounted,
    /// The event could not be opened, so there is no value.
    NotSupported,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Exact => "exact",
            Self::Scaled => "scaled",
            Self::Partial => "partial",
            Self::NotCounted => "not-counted",
            Self::NotSupported => "not-supported",
        })
    }
}

/// How often an event occurred.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Count {
    /// The number of occurrences, or nanoseconds for a clock. An absent value is never 0.
    pub value: Option<u64>,
    /// How far `value` can be trusted.
    pub status: Status,
    /// Why the status is not [`Status::Exact`].
    pub reason: Option<Arc<str>>,
    /// How long the event should have counted, summed over CPUs or threads.
    pub enabled_ns: u64,
    /// How much of that time it was on a counter.
    pub running_ns: u64,
    /// How long it could not even be open, because of CPU hotplug.
    pub gap_ns: u64,
}

impl Count {
    /// The share of the time in which the event was counting, if there was any time to count.
    pub fn coverage(&self) -> Option<f64> {
        let due = self.enabled_ns.saturating_add(self.gap_ns);
        (due > 0).then(|| self.running_ns as f64 / due as f64)
    }

    pub(super) fn absent(status: Status, reason: impl Into<Arc<str>>) -> Self {
        Self {
            value: None,
            status,
            reason: Some(reason.into()),
            enabled_ns: 0,
            running_ns: 0,
            gap_ns: 0,
        }
    }

    /// Whether there is no value only because there was nothing to watch.
    pub(crate) fn is_idle(&self) -> bool {
        self.status == Status::NotCounted && self.coverage().is_none()
    }

    /// The total of two CPUs, threads or PMUs. It is partial if one of them missed anything.
    pub(crate) fn plus(self, other: Self) -> Self {
        if other.is_idle() {
            return self;
        }
        if self.is_idle() {
            return other;
        }
        let value = match (self.value, other.value) {
            (Some(a), Some(b)) => Some(a.saturating_add(b)),
            (a, b) => a.or(b),
        };
        let worse = if other.status > self.status {
            &other
        } else {
            &self
        };
        Self {
            value,
            status: match value {
                Some(_) => worse.status.min(Status::Partial),
                None => worse.status,
            },
            reason: worse.reason.clone(),
            enabled_ns: self.enabled_ns.saturating_add(other.enabled_ns),
            running_ns: self.running_ns.saturating_add(other.running_ns),
            gap_ns: self.gap_ns.saturating_add(other.gap_ns),
        }
    }
}
