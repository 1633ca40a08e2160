//! Turns the bytes of either kind of ring into records.

use pmu_common::accounting::Missing;
use pmu_common::maps::SampleFlags;
use pmu_common::ring::{Access, IbsPayload, SampleHead, UncoreValue};
use rustc_hash::FxHashMap;
use zerocopy::{FromBytes, IntoBytes};

use super::registers;
use super::sampler::Path;
use super::setup::{Role, Setup};
use super::thread_reads::ThreadReads;
use crate::machine::{Cpu, CpuId, PmuKind};
use crate::record::wire::{Frame, Layout, ReadValue, SampleType, split_weight};
use crate::record::{
    Absence, Address, EventIndex, LossReason, Mode, Pid, Record, Sample, Task, Tid, Time,
    UncoreReading, ibs,
};

/// A stack may hold markers, which lie above all addresses.
const FIRST_MARKER: u64 = -4095_i64 as u64;

/// Reads what the BPF programs write.
pub struct BpfDecoder {
    /// By program.
    samplers: Vec<(EventIndex, SampleFlags, PmuKind)>,
    counters: usize,
    uncore: usize,
    cpu_id: CpuId,
}

#[inline]
fn take<T: FromBytes>(bytes: &mut &[u8]) -> Option<T> {
    let (value, rest) = T::read_from_prefix(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

impl BpfDecoder {
    pub fn new(setup: &Setup, cpu_id: CpuId) -> Self {
        let samplers =
            setup
                .samplers
                .iter()
                .enumerate()
                .filter_map(|(index, sampler)| match sampler.path {
                    Path::Bpf { flags, .. } => Some((EventIndex(index), flags, sampler.kind)),
                    Path::KernelRing => None,
                });
        Self {
            samplers: samplers.collect(),
            counters: setup.counters.len(),
            uncore: setup.uncore.len(),
            cpu_id,
        }
    }

    #[inline]
    pub fn time(mut bytes: &[u8]) -> Time {
        Time(take(&mut bytes).unwrap_or_default())
    }

    /// Overwrites `sample`. `None` if the record is shorter than its configuration says.
    #[inline]
    pub fn decode(&self, cpu: Cpu, mut bytes: &[u8], sample: &mut Sample) -> Option<()> {
        let bytes = &mut bytes;
        let head: SampleHead = take(bytes)?;
        let &(event, flags, kind) = self.samplers.get(usize::from(head.sampler))?;
        sample.clear();
        sample.event = event;
        sample.time = Some(Time(head.time));
        sample.cpu = Some(cpu);
        sample.task = Some(Task {
            pid: Pid(head.pid),
            tid: Tid(head.tid),
        });
        sample.mode = if head.ip.cast_signed() < 0 {
            Mode::Kernel
        } else {
            Mode::User
        };
        sample.ip = Some(Address(head.ip));
        sample.period = Some(head.period);
        for slot in 0..self.counters {
            let delta = take(bytes)?;
            sample
                .counters
                .push(absence(Missing(head.missing), slot).map_or(Ok(delta), Err));
        }
        for counter in 0..self.uncore {
            let UncoreValue {
                domain,
                total,
                time,
            } = take(bytes)?;
            let reading = UncoreReading {
                counter,
                domain: (domain >> 32) as u32,
                total,
                time: Time(time),
            };
            sample.uncore.extend((domain != 0).then_some(reading));
        }
        if flags.contains(SampleFlags::ACCESS) {
            set_access(
                sample,
                take(bytes)?,
                flags.contains(SampleFlags::FILTER_ACCESS),
            );
        }
        if flags.contains(SampleFlags::IBS) {
            let payload: IbsPayload = take(bytes)?;
            sample.raw.extend_from_slice(
                payload
                    .as_bytes()
                    .get(size_of::<u32>()..)?
                    .get(..payload.len as usize)?,
            );
            ibs::fill(sample, kind, self.cpu_id);
        }
        for (stack, frames) in [
            (&mut sample.kernel_stack, head.kernel_frames),
            (&mut sample.user_stack, head.user_frames),
        ] {
            let (words, _) = bytes
                .split_off(..usize::from(frames) * size_of::<u64>())?
                .as_chunks();
            stack.extend(
                words
                    .iter()
                    .map(|&word| Address(u64::from_ne_bytes(word)))
                    .filter(|address| address.0 < FIRST_MARKER),
            );
        }
        if flags.contains(SampleFlags::USER_STATE) {
            let saved = take(bytes)?;
            // A kernel thread has no user stack, and its saved registers mean nothing.
            if !bytes.is_empty() {
                sample
                    .user_state
                    .registers
                    .extend(registers::in_perf_order(saved));
                sample.user_state.stack.extend_from_slice(bytes);
            }
        }
        Some(())
    }
}

#[inline]
fn absence(missing: Missing, slot: usize) -> Option<Absence> {
    let causes = [
        (Missing::SWITCHING, Absence::Switching),
        (Missing::UNWATCHED, Absence::Unwatched),
        (Missing::off_pmu(slot), Absence::OffPmu),
    ];
    causes
        .into_iter()
        .find_map(|(cause, absence)| missing.has(cause).then_some(absence))
}

fn set_access(sample: &mut Sample, access: Access, is_memory_event: bool) {
    let filled = SampleType::from_bits_retain(access.filled);
    let known = |field, value| (filled.intersects(field) && value != 0).then_some(value);
    sample.addr = known(SampleType::ADDR, access.addr).map(Address);
    if is_memory_event {
        sample.phys_addr = known(SampleType::PHYS_ADDR, access.phys_addr).map(Address);
        sample.data_src = known(SampleType::DATA_SRC, access.data_src);
        sample.weight = known(
            SampleType::WEIGHT | SampleType::WEIGHT_STRUCT,
            access.weight,
        )
        .map(|word| split_weight(word, true));
    }
}

/// What a record of the kernel's ring turned out to be.
pub enum Decoded {
    Sample,
    Other(Record),
    /// The ring overflowed. The events' tallies tell whose records were lost.
    Overflow,
    Nothing,
}

/// Reads what the kernel writes.
pub struct KernelDecoder {
    side_band: Layout,
    switches: Option<Layout>,
    samplers: Vec<(Layout, PmuKind)>,
    pub roles: FxHashMap<u64, Role>,
    reads: ThreadReads,
    values: Vec<ReadValue>,
    cpu_id: CpuId,
}

impl KernelDecoder {
    pub fn new(setup: &Setup, threads_share_events: bool, cpu_id: CpuId) -> Self {
        let layout = |role| {
            setup
                .groups
                .iter()
                .flat_map(|group| &group.members)
                .find(|member| member.role == role)
                .map(|member| Layout::new(&member.attr))
        };
        Self {
            side_band: layout(Role::SideBand).unwrap_or_else(|| Layout::new(&Default::default())),
            switches: layout(Role::Switches),
            samplers: setup
                .samplers
                .iter()
                .map(|sampler| (Layout::new(&sampler.attr), sampler.kind))
                .collect(),
            roles: FxHashMap::default(),
            reads: ThreadReads::new(setup.counters.len(), threads_share_events),
            values: Vec::new(),
            cpu_id,
        }
    }

    /// All events of these rings have their id and time at the same place.
    #[inline]
    pub fn time(&self, bytes: &[u8]) -> Time {
        Frame::first(bytes)
            .ok()
            .flatten()
            .and_then(|frame| self.side_band.time(frame))
            .unwrap_or_default()
    }

    /// `None` if the record is malformed, or comes from an event that has not been announced.
    pub fn decode(&mut self, bytes: &[u8], sample: &mut Sample) -> Option<Decoded> {
        let frame = Frame::first(bytes).ok()??;
        let role = self
            .side_band
            .id(frame)
            .and_then(|id| self.roles.get(&id))
            .copied();
        if !frame.is_sample() {
            let event = if let Some(Role::Sampler(event)) = role {
                event
            } else {
                EventIndex::default()
            };
            return Some(
                self.side_band
                    .decode_side_band(frame, event)
                    .ok()?
                    .map_or(Decoded::Nothing, |record| self.note(record)),
            );
        }
        let (layout, event) = match role? {
            Role::Sampler(event) => (&self.samplers[event.0].0, Some(event)),
            _ => (self.switches.as_ref()?, None),
        };
        layout.decode_sample(frame, sample, &mut self.values).ok()?;
        let tid = sample.task.unwrap_or_default().tid;
        self.reads.charge(tid, &self.values);
        let Some(event) = event else {
            return Some(Decoded::Nothing);
        };
        sample.event = event;
        self.reads.take(tid, &mut sample.counters);
        if let kind @ (PmuKind::IbsOp | PmuKind::IbsFetch) = self.samplers[event.0].1 {
            ibs::fill(sample, kind, self.cpu_id);
        }
        Some(Decoded::Sample)
    }

    fn note(&mut self, record: Record) -> Decoded {
        match &record {
            Record::Lost(loss) if loss.reason == LossReason::RingFull => {
                self.reads.lose_track();
                return Decoded::Overflow;
            }
            Record::Fork(fork) => self.reads.forget(fork.task.tid),
            Record::Exit(exit) => self.reads.forget(exit.task.tid),
            _ => {}
        }
        Decoded::Other(record)
    }
}
