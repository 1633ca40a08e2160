//! Records as the kernel would have written them.

use std::io;

use perf_event_open_sys::bindings as abi;
use zerocopy::IntoBytes;

use super::attr::{Attr, id_at};
use super::side_band::{SideBand, cpu_field, task_ids};
use crate::perfdata::extras;
use crate::perfdata::format::{MAX_RECORD_BYTES, Put, invalid};
use crate::perfdata::misc_cpu;
use crate::perfdata::note::Note;
use crate::plan::sample::TAIL;
use crate::record::wire::{RawRecord, SampleType as Has};
use crate::record::{Address, Mode, Record, Sample};

/// The fields that may follow a sample's user stack: its length, and the tail.
const BYTES_AFTER_STACK: usize = 8 + TAIL.len() * 8;

pub struct Encoder {
    /// The fields of each event that samples.
    events: Vec<Has>,
    /// The period in the attr of each, which stands for one that its samples lack.
    periods: Vec<u64>,
    /// The sum of what has been written under each id. perf subtracts each value from the next.
    sums: Vec<u64>,
    side_band: SideBand,
}

fn address(address: Option<Address>) -> u64 {
    address.unwrap_or_default().0
}

impl Encoder {
    /// The first `events` of the attrs sample.
    pub fn new(attrs: &[Attr], events: usize) -> Self {
        let fields = |attr: &Attr| Has::from_bits_retain(attr.attr.sample_type);
        Self {
            events: attrs.iter().take(events).map(fields).collect(),
            periods: attrs.iter().map(|attr| attr.attr.sample_period).collect(),
            sums: vec![0; attrs.len()],
            side_band: SideBand {
                fields: attrs.first().map(fields).unwrap_or_default(),
            },
        }
    }

    #[inline]
    pub fn put(&mut self, out: &mut Vec<u8>, record: &Record) -> io::Result<()> {
        let start = out.len();
        match record {
            Record::Sample(sample) => self.put_sample(out, sample)?,
            Record::Cpu(change) => Note::cpu(change).put(out)?,
            Record::CommandLine(line) => Note::command_line(line).put(out)?,
            Record::Gap(gap) => Note::gap(gap).put(out)?,
            Record::Multiplexed(share) => Note::multiplexed(share).put(out)?,
            Record::Control(control) => Note::control(control).put(out)?,
            Record::Switch(switch) => self.side_band.put_switch(out, switch),
            Record::Running(running) => Note::running(running).put(out)?,
            Record::Lost(loss) => self.side_band.put_loss(out, loss)?,
            Record::Throttle(throttle) => self.side_band.put_throttle(out, throttle),
            Record::Comm(comm) => self.side_band.put_comm(out, comm),
            Record::Fork(fork) => {
                self.side_band.put_task(
                    out,
                    abi::PERF_RECORD_FORK,
                    fork.task,
                    fork.parent,
                    fork.time,
                );
            }
            Record::Exit(exit) => {
                self.side_band.put_task(
                    out,
                    abi::PERF_RECORD_EXIT,
                    exit.task,
                    exit.task,
                    exit.time,
                );
            }
            Record::Mmap(mmap) if mmap.is_bpf_program() => self.side_band.put_ksymbol(out, mmap),
            Record::Mmap(mmap) => self.side_band.put_mmap(out, mmap),
        }
        if out.len() - start > MAX_RECORD_BYTES {
            out.truncate(start);
            return Err(invalid(
                "it is larger than the 64 KiB that perf.data allows",
            ));
        }
        Ok(())
    }

    /// The sum of the counter values that have been written, for each attr.
    pub fn sums(&self) -> &[u64] {
        &self.sums
    }

    /// Changes a record of this encoder's for a file that lacks all those which led to `sums`.
    pub fn subtract(&self, record: &mut [u8], sums: &[u64]) -> Option<()> {
        RawRecord::first(record)
            .ok()?
            .filter(RawRecord::is_sample)?;
        let (words, _) = record.as_chunks_mut::<8>();
        let position = |id: [u8; 8]| u64::from_ne_bytes(id).wrapping_sub(id_at(0)) as usize;
        // A sample that has counters starts with its id.
        let fields = *self
            .events
            .get(position(*words.get(1)?))
            .filter(|has| has.contains(Has::READ))?;
        let earlier =
            Has::IDENTIFIER | Has::IP | Has::TID | Has::TIME | Has::ADDR | Has::CPU | Has::PERIOD;
        let (count, values) = words
            .get_mut(1 + (fields & earlier).iter().count()..)?
            .split_first_mut()?;
        for [value, id] in values
            .as_chunks_mut()
            .0
            .iter_mut()
            .take(u64::from_ne_bytes(*count) as usize)
        {
            *value = u64::from_ne_bytes(*value)
                .wrapping_sub(*sums.get(position(*id))?)
                .to_ne_bytes();
        }
        Some(())
    }

    #[inline]
    fn put_sample(&mut self, out: &mut Vec<u8>, sample: &Sample) -> io::Result<()> {
        let counters = self.sums.len() - self.events.len();
        let fields = match self.events.get(sample.event.0) {
            Some(&fields) if [0, counters].contains(&sample.counters.len()) => fields,
            _ => {
                return Err(invalid(
                    "a sample has an event or counters that the header lacks",
                ));
            }
        };
        let has = |field| fields.contains(field);
        let misc = match sample.mode {
            Mode::Unknown => abi::PERF_RECORD_MISC_CPUMODE_UNKNOWN,
            Mode::Kernel => abi::PERF_RECORD_MISC_KERNEL,
            Mode::User => abi::PERF_RECORD_MISC_USER,
            Mode::Virtual => abi::PERF_RECORD_MISC_HYPERVISOR,
        };
        let misc =
            misc | if sample.exact_ip {
                abi::PERF_RECORD_MISC_EXACT_IP
            } else {
                0
            } | misc_cpu::encode(sample.cpu.filter(|_| !has(Has::CPU)));
        let limit = out.len() + MAX_RECORD_BYTES;
        out.put_record(abi::PERF_RECORD_SAMPLE, misc as u16, |out| {
            if has(Has::IDENTIFIER) {
                out.put(id_at(sample.event.0));
            }
            out.put(address(sample.ip));
            out.put(task_ids(sample.task));
            out.put(sample.time.map_or(u64::MAX, |time| time.0));
            if has(Has::ADDR) {
                out.put(sample.word(Has::ADDR));
            }
            if has(Has::CPU) {
                out.put(cpu_field(sample.cpu));
            }
            if has(Has::PERIOD) {
                out.put(sample.period.unwrap_or(0));
            }
            if has(Has::READ) {
                self.put_group(out, sample);
            }
            if has(Has::CALLCHAIN) {
                put_callchain(out, sample);
            }
            if has(Has::RAW) {
                out.put(((4 + sample.raw.len()).next_multiple_of(8) - 4) as u32);
                out.put_padded(4, &sample.raw);
            }
            if has(Has::BRANCH_STACK) {
                out.put(sample.branches.len() as u64);
                out.extend_from_slice(sample.branches.as_bytes());
            }
            if has(Has::REGS_USER) {
                put_registers(out, &sample.user_state.registers);
            }
            if has(Has::STACK_USER) {
                let taken = out.len() + 8 + BYTES_AFTER_STACK + extras::most_bytes(sample);
                put_user_stack(out, &sample.user_state.stack, limit.saturating_sub(taken));
            }
            for field in TAIL.into_iter().filter(|&field| has(field)) {
                out.put(sample.word(field));
            }
            extras::put(out, sample);
            if !has(Has::PERIOD) && sample.period != Some(self.periods[sample.event.0]) {
                extras::put_period(out, sample);
            }
        });
        Ok(())
    }

    /// perf weighs the leader by its value too, and drops a sample whose value has not moved.
    fn put_group(&mut self, out: &mut Vec<u8>, sample: &Sample) {
        let leader = (sample.event.0, sample.period.unwrap_or(1));
        let deltas = sample.counters.iter().map(|delta| delta.unwrap_or(0));
        out.put(1 + sample.counters.len() as u64);
        for (position, delta) in [leader]
            .into_iter()
            .chain((self.events.len()..).zip(deltas))
        {
            let sum = &mut self.sums[position];
            *sum = sum.wrapping_add(delta);
            out.put([*sum, id_at(position)]);
        }
    }
}

#[inline]
fn put_callchain(out: &mut Vec<u8>, sample: &Sample) {
    let (kernel, user) = (frames(&sample.kernel_stack), frames(&sample.user_stack));
    let words = |stack: &[Address]| stack.len() as u64 + u64::from(!stack.is_empty());
    out.put(words(kernel) + words(user));
    for (marker, stack) in [
        (abi::PERF_CONTEXT_KERNEL, kernel),
        (abi::PERF_CONTEXT_USER, user),
    ] {
        if !stack.is_empty() {
            out.put(marker);
            out.extend_from_slice(stack.as_bytes());
        }
    }
}

/// A stack that has run into garbage may hold what perf would take for a marker. It ends there.
#[inline]
fn frames(stack: &[Address]) -> &[Address] {
    let garbage = stack
        .iter()
        .position(|frame| frame.0 >= abi::PERF_CONTEXT_MAX);
    &stack[..garbage.unwrap_or(stack.len())]
}

fn put_registers(out: &mut Vec<u8>, registers: &[u64]) {
    out.put(u64::from(match registers {
        [] => abi::PERF_SAMPLE_REGS_ABI_NONE,
        _ => abi::PERF_SAMPLE_REGS_ABI_64,
    }));
    out.extend_from_slice(registers.as_bytes());
}

/// Only the bytes that were copied, where the kernel writes all that were asked for.
fn put_user_stack(out: &mut Vec<u8>, stack: &[u8], room: usize) {
    let stack = stack.get(..room).unwrap_or(stack);
    out.put(stack.len().next_multiple_of(8) as u64);
    if !stack.is_empty() {
        out.put_padded(0, stack);
        out.put(stack.len() as u64);
    }
}
