//! Decodes `PERF_RECORD_SAMPLE`.

use perf_event_open_sys::bindings as abi;

use super::layout::{known_cpu, known_time};
use super::side_band::task;
use super::{Cursor, Frame, Layout, Malformed, ReadFormat, SampleType as Has};
use crate::record::{Address, Mode, Sample, Weight};

/// One counter of a sample's `PERF_SAMPLE_READ`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadValue {
    /// 0 unless the read format has ids.
    pub id: u64,
    /// The total so far.
    pub value: u64,
}

/// The kernel writes 0 for what it does not know.
#[inline]
fn known(value: Option<u64>) -> Option<u64> {
    value.filter(|&value| value != 0)
}

impl Layout {
    /// Overwrites `sample` and `values`, the leader's first. The sample's event and counters are
    /// left for the caller to set. Returns the bytes that follow the last field decoded.
    #[inline]
    pub fn decode_sample<'a>(
        &self,
        frame: Frame<'a>,
        sample: &mut Sample,
        values: &mut Vec<ReadValue>,
    ) -> Result<&'a [u8], Malformed> {
        let has = |field| self.sample_type.contains(field);
        let mut body = Cursor(frame.body);
        sample.clear();
        values.clear();
        sample.mode = frame.mode();
        body.u64_if(has(Has::IDENTIFIER))?;
        sample.ip = known(body.u64_if(has(Has::IP))?).map(Address);
        if has(Has::TID) {
            // A thread that has been reaped has the id -1.
            sample.task = Some(task(&mut body)?).filter(|task| task.tid.0 != u32::MAX);
        }
        sample.time = body.u64_if(has(Has::TIME))?.and_then(known_time);
        sample.addr = known(body.u64_if(has(Has::ADDR))?).map(Address);
        body.u64_if(has(Has::ID))?;
        body.u64_if(has(Has::STREAM_ID))?;
        if has(Has::CPU) {
            sample.cpu = known_cpu(body.u32()?);
            body.u32()?;
        }
        sample.period = known(body.u64_if(has(Has::PERIOD))?.or(self.fixed_period));
        if has(Has::READ) {
            self.read_values(&mut body, values)?;
        }
        if has(Has::CALLCHAIN) {
            split_callchain(&mut body, sample)?;
        }
        if has(Has::RAW) {
            let len = body.u32()?;
            sample.raw.extend_from_slice(body.bytes(len.into())?);
        }
        if has(Has::BRANCH_STACK) {
            self.skip_branches(&mut body)?;
        }
        if has(Has::REGS_USER) {
            let registers = registers(&mut body, self.user_registers)?;
            sample.user_state.registers.extend(registers);
        }
        if has(Has::STACK_USER) {
            let stack = user_stack(&mut body)?;
            sample.user_state.stack.extend_from_slice(stack);
        }
        let weight = body.u64_if(has(Has::WEIGHT) || has(Has::WEIGHT_STRUCT))?;
        sample.weight = known(weight).map(|word| split_weight(word, has(Has::WEIGHT_STRUCT)));
        sample.data_src = known(body.u64_if(has(Has::DATA_SRC))?);
        body.u64_if(has(Has::TRANSACTION))?;
        if has(Has::REGS_INTR) {
            let _ = registers(&mut body, self.interrupt_registers)?;
        }
        sample.phys_addr = known(body.u64_if(has(Has::PHYS_ADDR))?).map(Address);
        Ok(body.0)
    }

    fn read_values(&self, body: &mut Cursor, values: &mut Vec<ReadValue>) -> Result<(), Malformed> {
        let has = |field| self.read_format.contains(field);
        let first = body.u64()?;
        body.u64_if(has(ReadFormat::ENABLED))?;
        body.u64_if(has(ReadFormat::RUNNING))?;
        // A group starts with its size, and a single event with its value.
        let group = has(ReadFormat::GROUP);
        for _ in 0..if group { first } else { 1 } {
            let value = body.u64_if(group)?.unwrap_or(first);
            let id = body.u64_if(has(ReadFormat::ID))?.unwrap_or(0);
            body.u64_if(has(ReadFormat::LOST))?;
            values.push(ReadValue { id, value });
        }
        Ok(())
    }

    fn skip_branches(&self, body: &mut Cursor) -> Result<(), Malformed> {
        let has = |flag: u32| self.branch_type & u64::from(flag) != 0;
        let count = body.u64()?;
        body.u64_if(has(abi::PERF_SAMPLE_BRANCH_HW_INDEX))?;
        let words_each = 3 + u64::from(has(abi::PERF_SAMPLE_BRANCH_COUNTERS));
        body.bytes(count.saturating_mul(words_each * 8)).map(drop)
    }
}

/// Sorts frames into the two stacks by the markers between them. A guest's are left out.
#[inline]
fn split_callchain(body: &mut Cursor, sample: &mut Sample) -> Result<(), Malformed> {
    let mut context = match sample.mode {
        Mode::Kernel => abi::PERF_CONTEXT_KERNEL,
        _ => abi::PERF_CONTEXT_USER,
    };
    let count = body.u64()?;
    for word in body.words(count)? {
        if word >= abi::PERF_CONTEXT_MAX {
            context = word;
        } else if context == abi::PERF_CONTEXT_USER {
            sample.user_stack.push(Address(word));
        } else if context == abi::PERF_CONTEXT_KERNEL {
            sample.kernel_stack.push(Address(word));
        }
    }
    Ok(())
}

/// A kernel thread has no user registers, and so no ABI.
fn registers<'a>(
    body: &mut Cursor<'a>,
    count: u32,
) -> Result<impl Iterator<Item = u64> + use<'a>, Malformed> {
    let has_abi = body.u64()? != 0;
    body.words(if has_abi { count.into() } else { 0 })
}

fn user_stack<'a>(body: &mut Cursor<'a>) -> Result<&'a [u8], Malformed> {
    let reserved = body.u64()?;
    let mut stack = Cursor(body.bytes(reserved)?);
    let filled = body.u64_if(reserved != 0)?.unwrap_or(0);
    stack.bytes(filled)
}

fn split_weight(word: u64, has_parts: bool) -> Weight {
    if has_parts {
        Weight {
            latency: word & u64::from(u32::MAX),
            instruction: (word >> 32) as u16,
            retire: (word >> 48) as u16,
        }
    } else {
        Weight {
            latency: word,
            ..Weight::default()
        }
    }
}
