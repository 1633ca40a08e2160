//! The rings that the BPF programs write samples to.

use std::os::fd::{AsFd, BorrowedFd};

use pmu_common::accounting::Missing;
use pmu_common::maps::SampleFlags;
use pmu_common::ring::{IbsPayload, STACK_PAGE, SampleHead, UncoreValue};
use zerocopy::{FromBytes, IntoBytes};

use super::registers;
use super::source::{RecordSource, Taken, split_counters};
use super::stack_copies::StackPages;
use crate::capture::sample::event_count::EventCount;
use crate::capture::sample::setup::Setup;
use crate::machine::{Cpu, CpuId, PmuKind};
use crate::plan::sample::{DATA_WORDS, SampleType};
use crate::record::{
    Absence, Address, Branch, EventIndex, Mode, Pid, Sample, Task, Tid, Time, UncoreReading, ibs,
};
use crate::sys::{BpfRing, Ring};

/// A stack may hold markers, which lie above all addresses.
const FIRST_MARKER: u64 = -4095_i64 as u64;

pub struct BpfRings {
    rings: Vec<(Cpu, BpfRing)>,
    /// For each ring.
    pages: Vec<StackPages>,
    decoder: Decoder,
}

/// What one program's samples hold.
#[derive(Clone, Copy)]
struct Program {
    event: EventIndex,
    flags: SampleFlags,
    kind: PmuKind,
    data_words: SampleType,
    event_count: EventCount,
}

struct Decoder {
    programs: Vec<Program>,
    counters: usize,
    shown_counters: usize,
    uncore: usize,
    cpu_id: CpuId,
}

impl BpfRings {
    pub fn new(rings: Vec<(Cpu, BpfRing)>, setup: &Setup, cpu_id: CpuId) -> Self {
        let program = |(event, flags): (EventIndex, _)| {
            let sampler = &setup.samplers[event.0];
            Program {
                event,
                flags,
                kind: sampler.kind,
                data_words: sampler.info.fields.data_words(sampler.kind),
                event_count: sampler.event_count,
            }
        };
        let decoder = Decoder {
            programs: setup.programs().map(program).collect(),
            counters: setup.counters.len(),
            shown_counters: setup.shown_counters().len(),
            uncore: setup.uncore.len(),
            cpu_id,
        };
        let pages = rings.iter().map(|_| StackPages::default()).collect();
        Self {
            rings,
            pages,
            decoder,
        }
    }
}

impl RecordSource for BpfRings {
    fn queues(&self) -> usize {
        self.rings.len()
    }

    fn head(&mut self, queue: usize) -> Option<Time> {
        let mut bytes = self.rings[queue].1.peek()?;
        Some(Time(take(&mut bytes).unwrap_or_default()))
    }

    fn take(&mut self, queue: usize, sample: &mut Sample) -> Taken {
        let ((cpu, ring), pages) = (&mut self.rings[queue], &mut self.pages[queue]);
        let taken = ring.peek().and_then(|mut bytes| {
            let head: SampleHead = take(&mut bytes)?;
            if head.sampler == STACK_PAGE {
                return pages
                    .add(Time(head.time), head.ip, bytes)
                    .map(|()| Taken::Nothing);
            }
            self.decoder.decode(*cpu, head, bytes, sample)?;
            pages.give(sample);
            Some(Taken::Sample)
        });
        ring.pop();
        taken.unwrap_or(Taken::Malformed)
    }

    fn prefetch(&self, queue: usize) {
        self.rings[queue].1.prefetch();
    }

    fn wakeups(&self) -> Vec<BorrowedFd<'_>> {
        self.rings.iter().map(|(_, ring)| ring.as_fd()).collect()
    }

    fn end_round(&mut self) {
        self.rings.iter_mut().for_each(|(_, ring)| ring.release());
    }
}

#[inline]
pub fn take<T: FromBytes>(bytes: &mut &[u8]) -> Option<T> {
    let (value, rest) = T::read_from_prefix(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

impl Decoder {
    /// Overwrites `sample`. `None` if the record is shorter than its configuration says.
    #[inline]
    fn decode(
        &self,
        cpu: Cpu,
        head: SampleHead,
        mut bytes: &[u8],
        sample: &mut Sample,
    ) -> Option<()> {
        let bytes = &mut bytes;
        let program = self.programs.get(usize::from(head.sampler))?;
        let flags = program.flags;
        sample.clear();
        sample.event = program.event;
        sample.time = Some(Time(head.time));
        sample.cpu = Some(cpu);
        sample.task = Some(Task {
            pid: Pid(head.pid),
            tid: Tid(head.tid),
        });
        sample.mode = if Address(head.ip).is_kernel() {
            Mode::Kernel
        } else {
            Mode::User
        };
        sample.ip = Some(Address(head.ip));
        sample.exact_ip = head.exact_ip != 0;
        sample.period = Some(head.period);
        for slot in 0..self.counters {
            let delta = take(bytes)?;
            sample
                .counters
                .push(absence(Missing(head.missing), slot).map_or(Ok(delta), Err));
        }
        split_counters(sample, program.event_count, self.shown_counters);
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
        if flags.contains(SampleFlags::DATA_WORDS) {
            let mut filled = SampleType::from_bits_retain(take(bytes)?);
            // Either bit stands for the same word.
            if filled.contains(SampleType::WEIGHT) {
                filled |= SampleType::WEIGHT_STRUCT;
            }
            for (field, _) in DATA_WORDS {
                let word = take(bytes)?;
                if (filled & program.data_words).contains(field) {
                    sample.set_word(field, word);
                }
            }
        }
        if flags.contains(SampleFlags::IBS) {
            let payload: IbsPayload = take(bytes)?;
            sample.raw.extend_from_slice(
                payload
                    .as_bytes()
                    .get(size_of::<u32>()..)?
                    .get(..payload.len as usize)?,
            );
            ibs::fill(sample, program.kind, self.cpu_id);
        }
        if flags.contains(SampleFlags::BRANCHES) {
            let size = take::<u64>(bytes)?.try_into().ok()?;
            Branch::extend(&mut sample.branches, bytes.split_off(..size)?);
        }
        take_frames(bytes, head.kernel_frames.into(), &mut sample.kernel_stack)?;
        take_frames(bytes, head.user_frames.into(), &mut sample.user_stack)?;
        // Each of the other parts is there only if it was needed.
        if flags.contains(SampleFlags::UNWIND) && !bytes.is_empty() {
            return take_unwound(bytes, sample);
        }
        take_registers(bytes, sample)
    }
}

/// The frames that BPF has unwound, and what the recorder needs to go on.
#[inline]
pub fn take_unwound(bytes: &mut &[u8], sample: &mut Sample) -> Option<()> {
    let count = take::<u64>(bytes)?.try_into().ok()?;
    take_frames(bytes, count, &mut sample.user_stack)?;
    sample.user_state.handover = take(bytes);
    take_registers(bytes, sample)
}

#[inline]
fn take_registers(bytes: &mut &[u8], sample: &mut Sample) -> Option<()> {
    if !bytes.is_empty() {
        (sample.user_state.registers).extend(registers::in_perf_order(take(bytes)?));
    }
    Some(())
}

#[inline]
pub fn take_frames(bytes: &mut &[u8], count: usize, stack: &mut Vec<Address>) -> Option<()> {
    let (words, _) = (bytes.split_off(..count.checked_mul(size_of::<u64>())?)?).as_chunks();
    let frames = words.iter().map(|&word| Address(u64::from_ne_bytes(word)));
    stack.extend(frames.filter(|address| address.0 < FIRST_MARKER));
    Some(())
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
