//! What a profile is missing: losses, gaps, throttling, multiplexing and absent counters.

use std::collections::BTreeSet;

use serde::Serialize;

use super::percent;
use crate::machine::{Cpu, CpuSet};
use crate::record::{Absence, CpuState, Header, LossReason, Multiplexed, Record, Summary};
use crate::view::Grouped;
use crate::view::notices::multiplexed;

/// The samples in which one counter had no value, by cause.
#[derive(Clone, Debug, Default, Serialize)]
struct Absences {
    counter: String,
    off_pmu: u64,
    unwatched: u64,
    switching: u64,
}

/// A sampling event, and whether it was off its counter.
#[derive(Clone, Debug)]
struct Sampler {
    name: String,
    share: Option<Multiplexed>,
}

/// Everything that a reader should know before trusting a profile.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Caveats {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(skip)]
    ring_full: u64,
    gaps: u64,
    gap_cpus: BTreeSet<Cpu>,
    offline_cpus: BTreeSet<Cpu>,
    absent: Vec<Absences>,
    #[serde(skip)]
    samplers: Vec<Sampler>,
}

impl Caveats {
    pub fn new(header: &Header) -> Self {
        let absent = header.counters.iter().map(|counter| Absences {
            counter: counter.name.clone(),
            ..Absences::default()
        });
        let samplers = header.events.iter().map(|event| Sampler {
            name: event.name.clone(),
            share: None,
        });
        Self {
            absent: absent.collect(),
            samplers: samplers.collect(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, record: &Record) {
        self.summary.add(record);
        match record {
            Record::Sample(sample) => {
                for (absences, delta) in self.absent.iter_mut().zip(&sample.counters) {
                    match delta {
                        Ok(_) => {}
                        Err(Absence::OffPmu) => absences.off_pmu += 1,
                        Err(Absence::Unwatched) => absences.unwatched += 1,
                        Err(Absence::Switching) => absences.switching += 1,
                    }
                }
            }
            Record::Gap(gap) => {
                self.gaps += 1;
                self.gap_cpus.insert(gap.cpu);
            }
            Record::Cpu(change) if change.state == CpuState::Offline => {
                self.offline_cpus.insert(change.cpu);
            }
            Record::Lost(loss) if loss.reason == LossReason::RingFull => {
                self.ring_full = self.ring_full.saturating_add(loss.count);
            }
            Record::Multiplexed(share) => {
                if let Some(sampler) = self.samplers.get_mut(share.event.0) {
                    sampler.share = Some(*share);
                }
            }
            _ => {}
        }
    }

    /// A sentence for each thing that is missing; none if the profile is whole.
    pub fn sentences(&self) -> Vec<String> {
        let Summary { samples, lost, .. } = self.summary;
        let mut sentences = Vec::new();
        let mut tell = |count: u64, noun: &str, rest: &str| {
            let plural = if count == 1 { "" } else { "s" };
            if count > 0 {
                sentences.push(format!("{} {noun}{plural} {rest}", Grouped(count)));
            }
        };
        let lost_to = |count, cause| {
            let share = percent(count, samples.saturating_add(lost));
            format!("lost ({share:.2}%): {cause}")
        };
        let (full, dropped) = (self.ring_full, lost.saturating_sub(self.ring_full));
        tell(
            full,
            "sample",
            &lost_to(full, "a ring was full; raise -m or sample less often"),
        );
        tell(
            dropped,
            "sample",
            &lost_to(dropped, "dropped by the kernel or the hardware"),
        );
        let cpus = |cpus: &BTreeSet<Cpu>| cpus.iter().copied().collect::<CpuSet>();
        let (on, ms) = (cpus(&self.gap_cpus), self.summary.gap_ns as f64 / 1e6);
        tell(
            self.gaps,
            "gap",
            &format!("on CPU {on}: {ms:.3} ms not watched"),
        );
        let throttled = "by the kernel, each with no samples until the next tick";
        tell(self.summary.throttled, "throttle", throttled);
        let side_band = "of processes and mappings lost: names may be missing";
        tell(self.summary.lost_side_band, "record", side_band);
        tell(self.summary.filtered, "sample", "left out by a filter");
        for absences in &self.absent {
            for (count, cause) in [
                (absences.off_pmu, "it was multiplexed or off the PMU"),
                (absences.unwatched, "it was not open on the thread's CPU"),
                (absences.switching, "the next sample has the amount"),
            ] {
                let (name, share) = (&absences.counter, percent(count, samples));
                tell(
                    count,
                    "sample",
                    &format!("without {name} ({share:.2}%): {cause}"),
                );
            }
        }
        for Sampler { name, share } in &self.samplers {
            sentences.extend(share.map(|share| multiplexed(name, &share)));
        }
        if !self.offline_cpus.is_empty() {
            sentences.push(format!(
                "CPU {} offline for a time",
                cpus(&self.offline_cpus)
            ));
        }
        sentences
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{EventIndex, Gap, GapReason, Loss, Sample, Time};
    use crate::view::profile::fixture::header;

    /// Losses, gaps, an absent counter and multiplexing are each told with their size.
    #[test]
    fn what_is_missing_is_told() {
        let mut caveats = Caveats::new(&header("cycles", &["instructions"]));
        assert!(caveats.sentences().is_empty());
        caveats.add(&Record::Sample(Box::new(Sample {
            counters: vec![Err(Absence::OffPmu)],
            ..Sample::default()
        })));
        caveats.add(&Record::Lost(Loss {
            time: Time(1),
            cpu: None,
            count: 3,
            reason: LossReason::Dropped,
        }));
        caveats.add(&Record::Gap(Gap {
            cpu: Cpu(2),
            start: Time(0),
            end: Time(1_500_000),
            reason: GapReason::Rearm,
        }));
        caveats.add(&Record::Multiplexed(Multiplexed {
            time: Time(2),
            event: EventIndex(0),
            enabled_ns: 400,
            running_ns: 100,
        }));
        let expected = [
            "3 samples lost (75.00%): dropped by the kernel or the hardware",
            "1 gap on CPU 2: 1.500 ms not watched",
            "1 sample without instructions (100.00%): it was multiplexed or off the PMU",
            "cycles was multiplexed, and sampled 25% of the time",
        ];
        assert_eq!(caveats.sentences(), expected);
    }
}
