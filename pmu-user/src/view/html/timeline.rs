//! What each CPU did over time, in a size that does not grow with the recording.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::machine::{Cpu, CpuSet};
use crate::record::{CpuState, Header, LossReason, Record, Time};
use crate::view::printable;
use crate::view::profile::Uncore;

/// The most steps on the time axis.
const BUCKETS: u64 = 512;
/// The most offline spans, and the most gaps, that one CPU keeps apart.
const SPANS: usize = 128;

/// A stretch of time, or several that were merged.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
struct Span {
    start: u64,
    end: u64,
    /// The time that the merged stretches really cover.
    ns: u64,
    count: u64,
}

#[derive(Default, Serialize)]
struct Spans(Vec<Span>);

impl Spans {
    fn add(&mut self, start: u64, end: u64) {
        let (ns, count) = (end.saturating_sub(start), 1);
        self.0.push(Span {
            start,
            end,
            ns,
            count,
        });
        if self.0.len() <= SPANS {
            return;
        }
        let extent = |[a, b]: &[Span; 2]| b.end.saturating_sub(a.start);
        let pairs = self.0.array_windows().enumerate();
        if let Some((at, &[a, b])) = pairs.min_by_key(|(_, pair)| extent(pair)) {
            self.0.remove(at);
            self.0[at] = Span {
                start: a.start.min(b.start),
                end: a.end.max(b.end),
                ns: a.ns.saturating_add(b.ns),
                count: a.count + b.count,
            };
        }
    }
}

/// A count for each step of time.
#[derive(Default, Serialize)]
struct Buckets(Vec<u64>);

impl Buckets {
    fn add(&mut self, index: usize, count: u64) {
        if self.0.len() <= index {
            self.0.resize(index + 1, 0);
        }
        self.0[index] = self.0[index].saturating_add(count);
    }

    fn halve(&mut self) {
        let sum = |pair: &[u64]| pair.iter().copied().fold(0, u64::saturating_add);
        self.0 = self.0.chunks(2).map(sum).collect();
    }
}

#[derive(Default, Serialize)]
struct Lane {
    /// `None` for samples that do not tell their CPU.
    cpu: Option<Cpu>,
    samples: Buckets,
    offline: Spans,
    gaps: Spans,
    #[serde(skip)]
    offline_since: Option<u64>,
}

/// Gathers the timeline. Its times count from the first record that has one.
pub struct Timeline {
    start: Option<Time>,
    duration: u64,
    /// The length of a step, which doubles as the recording grows.
    bucket: u64,
    lanes: BTreeMap<Option<Cpu>, Lane>,
    online: CpuSet,
    lost: Buckets,
    uncore: Uncore,
}

impl Timeline {
    pub fn new(header: &Header) -> Self {
        Self {
            start: None,
            duration: 0,
            bucket: 1000,
            lanes: BTreeMap::new(),
            online: header.host.topology.online.clone(),
            lost: Buckets::default(),
            uncore: Uncore::new(header, 0),
        }
    }

    pub fn add(&mut self, record: &Record) {
        match record {
            Record::Sample(sample) => {
                let Some(time) = sample.time else { return };
                let step = self.step(time);
                self.lane(sample.cpu).samples.add(step, 1);
                sample
                    .uncore
                    .iter()
                    .for_each(|reading| self.uncore.add(reading));
            }
            Record::Lost(loss) => {
                if matches!(loss.reason, LossReason::RingFull | LossReason::Dropped) {
                    let step = self.step(loss.time);
                    self.lost.add(step, loss.count);
                }
            }
            Record::Gap(gap) => {
                let (start, end) = (self.reach(gap.start), self.reach(gap.end));
                self.lane(Some(gap.cpu)).gaps.add(start, end);
            }
            Record::Cpu(change) => {
                let now = self.reach(change.time);
                let lane = self.lane(Some(change.cpu));
                match (change.state, lane.offline_since.take()) {
                    (CpuState::Offline, since) => lane.offline_since = since.or(Some(now)),
                    (CpuState::Online, Some(since)) => lane.offline.add(since, now),
                    (CpuState::Online, None) => {}
                }
            }
            _ => {}
        }
    }

    /// Nanoseconds from the first record to the last.
    pub fn duration(&self) -> u64 {
        self.duration
    }

    fn lane(&mut self, cpu: Option<Cpu>) -> &mut Lane {
        let cpu = cpu.filter(|cpu| cpu.0 < Cpu::LIMIT);
        self.lanes.entry(cpu).or_insert_with(|| Lane {
            cpu,
            ..Lane::default()
        })
    }

    /// Stretches the axis to `time` and returns its place. Time 0 stands for "before the start".
    fn reach(&mut self, time: Time) -> u64 {
        if time.0 == 0 {
            return 0;
        }
        let offset = time.0.saturating_sub(self.start.get_or_insert(time).0);
        self.duration = self.duration.max(offset);
        while self.duration / BUCKETS >= self.bucket {
            self.coarsen();
        }
        offset
    }

    fn step(&mut self, time: Time) -> usize {
        (self.reach(time) / self.bucket) as usize
    }

    fn coarsen(&mut self) {
        self.bucket *= 2;
        self.lost.halve();
        self.lanes
            .values_mut()
            .for_each(|lane| lane.samples.halve());
    }

    /// The page's data, unless the recording has no times.
    pub fn finish(mut self) -> Option<impl Serialize> {
        let start = self.start.filter(|_| self.duration > 0)?;
        // An empty lane says that a CPU had no samples, which is known only if all tell their CPU.
        if !self.lanes.contains_key(&None) {
            for cpu in std::mem::take(&mut self.online).iter() {
                self.lane(Some(cpu));
            }
        }
        // With few samples in a step, a lane would show the sampling rather than the load.
        let sparse = |lane: &Lane| lane.samples.0.iter().all(|&samples| samples < 12);
        while self.lanes.values().all(sparse) && self.duration / self.bucket > 64 {
            self.coarsen();
        }
        for lane in self.lanes.values_mut() {
            if let Some(since) = lane.offline_since {
                lane.offline.add(since, self.duration);
            }
        }
        let place = |time: Time| time.0.saturating_sub(start.0);
        let uncore = self.uncore.series().map(|series| {
            let rates = series
                .rates()
                .map(|(from, to, rate)| (place(from), place(to), rate as f32));
            serde_json::json!({
                "name": printable(series.name()),
                "domain": series.domain,
                "unit": printable(&series.unit()),
                "rates": rates.collect::<Vec<_>>(),
            })
        });
        Some(serde_json::json!({
            "duration_ns": self.duration,
            "bucket_ns": self.bucket,
            "cpus": self.lanes.values().collect::<Vec<_>>(),
            "lost": self.lost,
            "uncore": uncore.collect::<Vec<_>>(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{CpuChange, Sample};

    /// A long recording with endless hotplug keeps every sample and all offline time, in few items.
    #[test]
    fn size_is_bounded_and_sums_are_kept() {
        let mut timeline = Timeline::new(&Header::default());
        for round in 1..=2000 {
            let (time, cpu) = (Time(round * 1_000_000_000), Cpu(1));
            let state = [CpuState::Online, CpuState::Offline][round as usize % 2];
            timeline.add(&Record::Cpu(CpuChange { time, cpu, state }));
            timeline.add(&Record::Sample(Box::new(Sample {
                time: Some(time),
                cpu: Some(cpu),
                ..Sample::default()
            })));
        }
        let Lane {
            samples, offline, ..
        } = timeline.lane(Some(Cpu(1)));
        assert!(samples.0.len() <= BUCKETS as usize && offline.0.len() <= SPANS);
        assert_eq!(samples.0.iter().sum::<u64>(), 2000);
        let offline_ns: u64 = offline.0.iter().map(|span| span.ns).sum();
        assert_eq!(offline_ns, 1000 * 1_000_000_000);
    }
}
