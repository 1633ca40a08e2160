//! Uncore snapshots as rates over time.

use std::collections::{BTreeMap, BTreeSet};

use crate::record::{EventInfo, Header, Time, UncoreReading};

/// The most snapshots that a series keeps.
const POINTS: usize = 512;

/// One uncore counter on one domain.
#[derive(Debug)]
pub struct UncoreSeries {
    counter: EventInfo,
    /// Such as `socket 1`.
    pub domain: String,
    points: Vec<UncoreReading>,
    /// The least time between kept snapshots. They are totals, so dropping one loses no count.
    spacing: u64,
}

impl UncoreSeries {
    pub fn name(&self) -> &str {
        &self.counter.name
    }

    /// The unit of [`Self::rates`].
    pub fn unit(&self) -> String {
        match (self.counter.unit.name.as_str(), self.counter.unit.snapshot) {
            (name, true) => name.into(),
            ("Joules", false) => "W".into(),
            (name, false) => format!("{name}/s"),
        }
    }

    /// The start, end and rate of each step between snapshots. A level is given as it is.
    pub fn rates(&self) -> impl DoubleEndedIterator<Item = (Time, Time, f64)> {
        let unit = &self.counter.unit;
        self.points.array_windows().filter_map(|[a, b]| {
            let seconds = (b.time.0 - a.time.0) as f64 / 1e9;
            let raw = match unit.snapshot {
                true => b.total as f64,
                false => b.total.checked_sub(a.total)? as f64 / seconds,
            };
            Some((a.time, b.time, raw * unit.scale))
        })
    }

    fn add(&mut self, reading: &UncoreReading) {
        match self.points.as_mut_slice() {
            [.., last] if reading.time <= last.time => return,
            [.., kept, last] if last.time.0 - kept.time.0 < self.spacing => *last = *reading,
            _ => self.points.push(*reading),
        }
        if let [first, .., last] = self.points[..]
            && self.points.len() > POINTS
        {
            self.spacing = (last.time.0 - first.time.0) / (POINTS as u64 / 2);
            let all = std::mem::take(&mut self.points);
            all.iter().for_each(|reading| self.add(reading));
        }
    }
}

/// The history of each uncore counter on each domain, in bounded memory.
#[derive(Debug)]
pub struct UncoreHistory {
    counters: Vec<EventInfo>,
    /// Whether sockets are not split into dies.
    whole_sockets: bool,
    spacing: u64,
    series: BTreeMap<(usize, u32), UncoreSeries>,
}

impl UncoreHistory {
    /// Keeps snapshots that are at least `spacing` nanoseconds apart, and the latest.
    pub fn new(header: &Header, spacing: u64) -> Self {
        let places = header.host.topology.places.values();
        let dies: BTreeSet<_> = places.clone().map(|at| (at.socket, at.die)).collect();
        let sockets: BTreeSet<_> = places.map(|at| at.socket).collect();
        Self {
            counters: header.uncore.clone(),
            whole_sockets: dies.len() == sockets.len(),
            spacing,
            series: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, reading: &UncoreReading) {
        let Some(counter) = self.counters.get(reading.counter) else {
            return;
        };
        let series = self.series.entry((reading.counter, reading.domain));
        let series = series.or_insert_with(|| {
            let by_socket = self.whole_sockets && counter.pmu != "amd_l3";
            let kind = if by_socket { "socket" } else { "domain" };
            UncoreSeries {
                counter: counter.clone(),
                domain: format!("{kind} {}", reading.domain),
                points: Vec::new(),
                spacing: self.spacing,
            }
        });
        series.add(reading);
    }

    /// Drops the snapshots before `time`.
    pub fn forget(&mut self, time: Time) {
        for series in self.series.values_mut() {
            series.points.retain(|point| point.time >= time);
        }
    }

    pub fn series(&self) -> impl ExactSizeIterator<Item = &UncoreSeries> {
        self.series.values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::fixture::event;

    /// A long series is thinned, yet keeps its rate and both of its ends.
    #[test]
    fn thinning_keeps_the_rate() {
        let mut header = Header::default();
        header.uncore.push(event("imc/reads/"));
        header.uncore[0].unit.scale = 0.5;
        let mut uncore = UncoreHistory::new(&header, 0);
        for ms in 0..=20_000 {
            uncore.add(&UncoreReading {
                counter: 0,
                domain: 1,
                total: 8 * ms,
                time: Time(ms * 1_000_000),
            });
        }
        let rates: Vec<_> = uncore.series().next().unwrap().rates().collect();
        assert!((POINTS / 3..POINTS).contains(&rates.len()));
        assert!(
            rates
                .iter()
                .all(|(_, _, rate)| (rate - 4000.0).abs() < 1e-6)
        );
        assert_eq!(
            (rates[0].0, rates[rates.len() - 1].1),
            (Time(0), Time(20_000_000_000))
        );
    }
}
