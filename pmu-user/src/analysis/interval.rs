//! One worker's share of the samples in `top`'s current interval.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::profile::{Profile, ProfileBuilder, SortKeys};
use super::truncated::TruncatedStacks;
use super::workers::Worker;
use crate::diagnostic::Diagnostic;
use crate::record::{Header, Record};
use crate::symbols::{Options, Resolver};

/// An interval is to end early at this [size](Profile::size), and the rows then cover less time.
const LARGEST: usize = 4096;

pub struct Interval {
    header: Header,
    resolver: Resolver,
    profile: ProfileBuilder,
    truncated: TruncatedStacks,
    is_full: Arc<AtomicBool>,
}

impl Interval {
    /// It sets `is_full` when the interval should end.
    pub fn new(header: Header, symbols: Options, keys: SortKeys, is_full: Arc<AtomicBool>) -> Self {
        Self {
            resolver: Resolver::new(&header, symbols),
            profile: ProfileBuilder::new(&header, keys),
            truncated: TruncatedStacks::default(),
            header,
            is_full,
        }
    }

    /// Begins the next one. The diagnostics say why names are missing.
    pub fn end(&mut self) -> (Profile, TruncatedStacks, Vec<Diagnostic>) {
        let next = self.profile.next(&self.header);
        let ended = std::mem::replace(&mut self.profile, next).finish();
        // A finished profile has texts of its own, and the next has no ids yet.
        _ = self.resolver.trim();
        let truncated = std::mem::take(&mut self.truncated);
        (ended, truncated, self.resolver.take_diagnostics())
    }
}

impl Worker for Interval {
    #[inline]
    fn add(&mut self, record: &Record) -> io::Result<()> {
        self.observe(record);
        if let Record::Sample(sample) = record {
            self.profile.add(sample, &mut self.resolver);
            self.truncated.add(self.resolver.take_truncation());
            if self.profile.size() >= LARGEST {
                self.is_full.store(true, Ordering::Relaxed);
            }
        }
        Ok(())
    }

    fn observe(&mut self, record: &Record) {
        self.resolver.observe(record);
        self.profile.observe(record);
    }
}
