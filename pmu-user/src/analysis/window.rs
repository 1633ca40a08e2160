//! The last few seconds of samples, and the snapshots that are taken of them.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::caveats::Caveats;
use super::cpu_history::CpuHistory;
use super::interval::Interval;
use super::profile::{Profile, ProfileBuilder, SortKey, SortKeys};
use super::ranking::Ranking;
use super::uncore::{UncoreHistory, UncoreSeries};
use super::workers::{Workers, workers_for};
use crate::diagnostic::Diagnostic;
use crate::record::{Header, Record, Summary, Time};
use crate::symbols::Options;

/// The refresh intervals that the rows cover.
const INTERVALS: usize = 5;
/// The refresh intervals that uncore rates cover.
const UNCORE_INTERVALS: u64 = 120;
/// The oldest intervals are dropped while their sizes add up to more.
const LARGEST_WINDOW: usize = 10_000;
const MOST_TOLD: usize = 64;

/// One uncore counter on one domain.
pub struct UncoreRate {
    pub name: String,
    pub domain: String,
    pub unit: String,
    /// `None` if no recent sample carried a reading.
    pub latest: Option<f64>,
    pub history: Vec<f64>,
}

/// Everything that one screen shows. A pause keeps it while samples go on.
#[derive(Default)]
pub struct TopScreen {
    pub rankings: Vec<Ranking>,
    /// The time that the rankings cover.
    pub seconds: f64,
    /// Samples a second over that time.
    pub rate: u64,
    pub summary: Summary,
    /// What is missing, and why.
    pub diagnostics: Vec<Diagnostic>,
    pub cpus: CpuHistory,
    pub uncore: Vec<UncoreRate>,
}

/// Holds a profile for each recent interval, so that old samples leave whole and no figure decays.
pub struct Window {
    header: Header,
    keys: SortKeys,
    interval: u64,
    refreshed: Time,
    current: Workers<Interval>,
    began: Time,
    is_full: Arc<AtomicBool>,
    /// Each with its start and every worker's profile, oldest first.
    past: VecDeque<(Time, Vec<Profile>)>,
    caveats: Caveats,
    told: Vec<Diagnostic>,
    cpus: CpuHistory,
    uncore: UncoreHistory,
}

impl Window {
    pub fn new(
        header: &Header,
        mut symbols: Options,
        keys: SortKeys,
        interval: Duration,
    ) -> io::Result<Self> {
        symbols.lines = keys.has(SortKey::Line);
        let (interval, is_full) = (interval.as_nanos() as u64, Arc::default());
        // Counters and metrics are judged by the order of each thread's samples.
        let is_ordered = ProfileBuilder::new(header, keys.clone()).has_measures();
        let workers = if is_ordered { 1 } else { workers_for(header) };
        let makers = (0..workers).map(|_| {
            let (header, keys, is_full) = (header.clone(), keys.clone(), Arc::clone(&is_full));
            move || Interval::new(header, symbols, keys, is_full)
        });
        Ok(Self {
            current: Workers::new(makers.collect())?,
            header: header.clone(),
            keys,
            interval,
            refreshed: Time::now(),
            began: Time::now(),
            is_full,
            past: VecDeque::new(),
            caveats: Caveats::new(header),
            told: Vec::new(),
            cpus: CpuHistory::new(header),
            uncore: UncoreHistory::new(header, interval),
        })
    }

    /// Takes the next record, as [`Workers::add`] does.
    pub fn add(&mut self, record: &mut Record) -> io::Result<()> {
        self.caveats.add(record);
        self.cpus.add(record);
        if let Record::Sample(sample) = record {
            (sample.uncore.iter()).for_each(|reading| self.uncore.add(reading));
        }
        self.current.add(record)?;
        match self.is_full.load(Ordering::Relaxed) {
            true => self.end_interval(Time::now()),
            false => Ok(()),
        }
    }

    /// Keeps a diagnostic for later snapshots, in place of the oldest if there are many.
    pub fn tell(&mut self, diagnostic: Diagnostic) {
        self.told.retain(|told| *told != diagnostic);
        self.told
            .drain(..self.told.len().saturating_sub(MOST_TOLD - 1));
        self.told.push(diagnostic);
    }

    /// Ends the current interval if its time is up, and says whether it did.
    pub fn advance(&mut self, now: Time) -> io::Result<bool> {
        let elapsed = now.0.saturating_sub(self.refreshed.0);
        if elapsed < self.interval {
            return Ok(false);
        }
        self.refreshed = now;
        self.end_interval(now)?;
        self.cpus.advance(elapsed);
        self.uncore.forget(self.ago(UNCORE_INTERVALS));
        Ok(true)
    }

    fn end_interval(&mut self, now: Time) -> io::Result<()> {
        let mut profiles = Vec::new();
        for (profile, truncated, unnamed) in self.current.ask(Interval::end)? {
            profiles.push(profile);
            self.caveats.truncated.merge(truncated);
            unnamed.into_iter().for_each(|why| self.tell(why));
        }
        self.is_full.store(false, Ordering::Relaxed);
        let start = std::mem::replace(&mut self.began, now);
        self.past.push_back((start, profiles));
        while self.past.len() > INTERVALS
            || self.profiles().map(Profile::size).sum::<usize>() > LARGEST_WINDOW
                && self.past.len() > 1
        {
            self.past.pop_front();
        }
        Ok(())
    }

    fn profiles(&self) -> impl Iterator<Item = &Profile> {
        self.past.iter().flat_map(|(_, profiles)| profiles)
    }

    fn ago(&self, intervals: u64) -> Time {
        Time(self.began.0.saturating_sub(intervals * self.interval))
    }

    pub fn snapshot(&mut self) -> TopScreen {
        let mut profile = ProfileBuilder::new(&self.header, self.keys.clone()).finish();
        self.profiles().for_each(|part| profile.merge(part));
        let start = self.past.front().map_or(self.began, |(start, _)| *start);
        self.caveats.blends = profile.blends();
        let rankings = Vec::from_iter(profile.events().map(|event| Ranking::new(&profile, event)));
        let seconds = (self.began.0 - start.0) as f64 / 1e9;
        let samples: u64 = rankings.iter().map(|ranking| ranking.whole.samples).sum();
        let rate = |series: &UncoreSeries| {
            let fresh = |&(_, end, _): &_| end >= self.ago(INTERVALS as u64);
            UncoreRate {
                name: series.name().into(),
                domain: series.domain.clone(),
                unit: series.unit(),
                latest: series
                    .rates()
                    .next_back()
                    .filter(fresh)
                    .map(|(.., rate)| rate),
                history: series.rates().map(|(.., rate)| rate).collect(),
            }
        };
        TopScreen {
            rankings,
            seconds,
            rate: (samples as f64 / seconds).round() as u64,
            summary: self.caveats.summary,
            diagnostics: [self.caveats.diagnostics(), self.told.clone()].concat(),
            cpus: self.cpus.clone(),
            uncore: self.uncore.series().map(rate).collect(),
        }
    }
}
