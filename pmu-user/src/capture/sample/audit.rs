//! Finds what the rings did not deliver, and the samplers that are throttled.

use std::sync::Arc;

use pmu_common::accounting::Word;
use pmu_common::maps::CpuSlot;

use super::opened::Tally;
use super::sampler::{Path, Sampler, frequency_limit};
use super::setup::{Role, SamplerGroup};
use crate::event::Rate;
use crate::machine::Cpu;
use crate::record::{EventIndex, Loss, LossReason, Record, Throttle, Time};
use crate::sys::SharedArray;

pub struct Audit {
    samplers: Vec<Sampler>,
    cpus: Option<Arc<SharedArray<CpuSlot>>>,
    /// For each CPU, what has been reported of its lost and filtered samples and its throttles.
    reported: Vec<Vec<u64>>,
    /// What has been reported of the samples and the side band that the kernel's rings lost.
    reported_overflow: [u64; 2],
    /// The lowest limit on the frequency that has been seen.
    frequency_limit: u64,
}

fn gain(reported: &mut u64, total: u64) -> Option<u64> {
    Some(total.saturating_sub(std::mem::replace(reported, total.max(*reported))))
        .filter(|&gain| gain > 0)
}

impl Audit {
    pub fn new(samplers: Vec<Sampler>, cpus: Option<Arc<SharedArray<CpuSlot>>>) -> Self {
        Self {
            reported: vec![vec![0; 2 + samplers.len()]; cpus.as_ref().map_or(0, |cpus| cpus.len())],
            samplers,
            cpus,
            reported_overflow: [0; 2],
            frequency_limit: frequency_limit(),
        }
    }

    /// What the BPF programs have counted since the last call. It takes no system call.
    pub fn programs(&mut self, time: Time, mut emit: impl FnMut(Record)) {
        let slots = self.cpus.iter().flat_map(|cpus| cpus.iter());
        for ((cpu, slot), reported) in (0..).map(Cpu).zip(slots).zip(&mut self.reported) {
            let cpu = Some(cpu);
            let (losses, throttles) = reported.split_at_mut(2);
            let counts: [(&Word, _); 2] = [
                (&slot.lost, LossReason::RingFull),
                (&slot.filtered, LossReason::Filtered),
            ];
            for ((word, reason), reported) in counts.into_iter().zip(losses) {
                gain(reported, word.get()).into_iter().for_each(|count| {
                    emit(Record::Lost(Loss {
                        time,
                        cpu,
                        count,
                        reason,
                    }))
                });
            }
            for ((event, sampler), reported) in
                (0..).map(EventIndex).zip(&self.samplers).zip(throttles)
            {
                let Path::Bpf { program, .. } = sampler.path else {
                    continue;
                };
                for _ in 0..gain(reported, slot.throttles[program].get()).unwrap_or(0) {
                    emit(Record::Throttle(Throttle {
                        time,
                        cpu,
                        event,
                        stopped: true,
                    }));
                }
            }
        }
    }

    /// What the kernel's rings had no room for since the last call.
    pub fn overflows(
        &mut self,
        groups: &[SamplerGroup],
        tallies: &[Vec<Tally>],
        time: Time,
    ) -> Vec<Record> {
        let mut totals = [0; 2];
        for (role, tally) in by_role(groups, tallies) {
            totals[usize::from(role == Role::SideBand)] += tally.lost;
        }
        let kinds = self
            .reported_overflow
            .iter_mut()
            .zip(totals)
            .zip([LossReason::RingFull, LossReason::SideBand]);
        kinds
            .filter_map(|((reported, total), reason)| {
                Some(Record::Lost(Loss {
                    time,
                    cpu: None,
                    count: gain(reported, total)?,
                    reason,
                }))
            })
            .collect()
    }

    /// Once all is stopped: the overflows for which the kernel skipped the program, as it does
    /// while another BPF program runs. Only an event that samples every occurrence shows them.
    pub fn skipped(
        &self,
        groups: &[SamplerGroup],
        tallies: &[Vec<Tally>],
        time: Time,
    ) -> Option<Record> {
        let skipped = by_role(groups, tallies).filter_map(|(role, tally)| {
            let Role::Sampler(event) = role else {
                return None;
            };
            let Sampler {
                path: Path::Bpf { program, .. },
                samples_every_event: true,
                ..
            } = self.samplers[event.0]
            else {
                return None;
            };
            let runs: u64 = self
                .cpus
                .as_ref()?
                .iter()
                .map(|cpu| cpu.runs[program].get())
                .sum();
            tally.reading.value.checked_sub(runs)
        });
        let count = Some(skipped.sum()).filter(|&count| count > 0)?;
        Some(Record::Lost(Loss {
            time,
            cpu: None,
            count,
            reason: LossReason::Dropped,
        }))
    }

    /// Says so if the kernel now allows less than some sampler's frequency.
    pub fn lowered_limit(&mut self) -> Option<String> {
        let limit = frequency_limit();
        let exceeds = |sampler: &Sampler| matches!(sampler.info.rate, Some(Rate::Frequency(hertz)) if hertz > limit);
        (limit < self.frequency_limit && self.samplers.iter().any(exceeds)).then(|| {
            self.frequency_limit = limit;
            format!("kernel.perf_event_max_sample_rate has fallen to {limit}: sampling is throttled to that from now on")
        })
    }
}

fn by_role<'a>(
    groups: &'a [SamplerGroup],
    tallies: &'a [Vec<Tally>],
) -> impl Iterator<Item = (Role, &'a Tally)> {
    groups
        .iter()
        .flat_map(|group| &group.members)
        .map(|member| member.role)
        .zip(tallies.iter().flatten())
}
