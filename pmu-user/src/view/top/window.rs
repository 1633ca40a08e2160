//! The last few seconds of samples, and the snapshots that are taken of them.

use std::collections::VecDeque;
use std::time::Duration;

use super::strip::Strip;
use crate::record::{Header, Record, Summary, Time};
use crate::view::profile::{Caveats, Labeller, Profile, Ranking, Section, Series, Uncore};

/// The refresh intervals that the rows cover.
const INTERVALS: usize = 5;
/// The refresh intervals that uncore rates cover.
const UNCORE_INTERVALS: u64 = 120;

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
pub struct Snapshot {
    pub rankings: Vec<Ranking>,
    /// The time that the rankings cover.
    pub seconds: f64,
    /// Samples a second over that time.
    pub rate: u64,
    pub summary: Summary,
    /// What is missing, and why.
    pub cautions: Vec<String>,
    pub strip: Strip,
    pub uncore: Vec<UncoreRate>,
}

/// Holds a profile for each recent interval, so that old samples leave whole and no figure decays.
pub struct Window {
    labeller: Labeller,
    interval: u64,
    blank: Profile,
    current: (Time, Profile),
    /// Each with its start, oldest first.
    past: VecDeque<(Time, Profile)>,
    caveats: Caveats,
    pub(super) warnings: Vec<String>,
    strip: Strip,
    uncore: Uncore,
}

impl Window {
    pub fn new(header: &Header, labeller: Labeller, interval: Duration) -> Self {
        let blank = Profile::new(header);
        let interval = interval.as_nanos() as u64;
        Self {
            labeller,
            interval,
            current: (Time::now(), blank.clone()),
            blank,
            past: VecDeque::new(),
            caveats: Caveats::new(header),
            warnings: Vec::new(),
            strip: Strip::new(header),
            uncore: Uncore::new(header, interval),
        }
    }

    pub fn add(&mut self, record: &Record) {
        self.caveats.add(record);
        self.strip.add(record);
        self.current.1.add(record, &mut self.labeller);
        if let Record::Sample(sample) = record {
            sample
                .uncore
                .iter()
                .for_each(|reading| self.uncore.add(reading));
        }
    }

    /// Ends the current interval if its time is up, and says whether it did.
    pub fn advance(&mut self, now: Time) -> bool {
        let elapsed = now.0.saturating_sub(self.current.0.0);
        if elapsed < self.interval {
            return false;
        }
        if self.past.len() == INTERVALS {
            self.past.pop_front();
        }
        let next = (now, self.blank.clone());
        self.past
            .push_back(std::mem::replace(&mut self.current, next));
        self.strip.advance(elapsed);
        self.uncore.forget(self.ago(UNCORE_INTERVALS));
        true
    }

    fn ago(&self, intervals: u64) -> Time {
        Time(self.current.0.0.saturating_sub(intervals * self.interval))
    }

    pub fn snapshot(&mut self) -> Snapshot {
        self.warnings.extend(self.labeller.resolver.take_warnings());
        let rankings = self
            .blank
            .sections
            .iter()
            .enumerate()
            .map(|(event, section)| {
                let past = self
                    .past
                    .iter()
                    .map(|(_, profile)| &profile.sections[event]);
                section.rank_stacks(past.flat_map(Section::stacks), &self.labeller)
            });
        let rankings: Vec<Ranking> = rankings.collect();
        let (start, _) = self.past.front().unwrap_or(&self.current);
        let seconds = (self.current.0.0 - start.0) as f64 / 1e9;
        let samples: u64 = rankings.iter().map(|ranking| ranking.whole.samples).sum();
        let rate = |series: &Series| {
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
        Snapshot {
            rankings,
            seconds,
            rate: (samples as f64 / seconds).round() as u64,
            summary: self.caveats.summary,
            cautions: [self.caveats.sentences(), self.warnings.clone()].concat(),
            strip: self.strip.clone(),
            uncore: self.uncore.series().map(rate).collect(),
        }
    }
}
