//! The attrs of a recording of ours.

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};

use crate::event::Rate;
use crate::perfdata::misc_cpu;
use crate::record::wire::{ReadFormat, SampleType as Has};
use crate::record::{EventInfo, Header};
use crate::sys::attr_bytes;

/// An event or a counter as perf knows it.
pub struct Attr<'a> {
    pub info: &'a EventInfo,
    pub id: u64,
    pub attr: perf_event_attr,
}

/// The id of the attr at a position. perf takes 0 for none.
pub fn id_at(position: usize) -> u64 {
    position as u64 + 1
}

impl<'a> Attr<'a> {
    /// The size that perf 6.1 knows: it refuses a larger one.
    pub const BYTES: usize = 128;

    /// The events, then the counters, each of which is in the group of every event.
    pub fn all(header: &'a Header) -> Vec<Self> {
        let infos = header.events.iter().chain(&header.counters);
        let alone = infos.clone().count() == 1;
        let leader = header
            .events
            .first()
            .map(EventInfo::attr)
            .unwrap_or_default();
        let describe = |(position, info): (usize, &'a EventInfo)| {
            let mut attr = info.attr();
            if position >= header.events.len() {
                // perf shows a counter's value as a sample with the fields of its leader's.
                attr.sample_type = leader.sample_type;
                attr.branch_sample_type = leader.branch_sample_type;
                attr.sample_regs_user = leader.sample_regs_user;
                attr.sample_stack_user = leader.sample_stack_user;
                attr.sample_period = 0;
            }
            let mut fields = Has::from_bits_retain(attr.sample_type);
            fields |= Has::IP | Has::TID | Has::TIME | Has::PERIOD;
            fields.set(Has::CPU, !misc_cpu::is_used(header));
            // The counters of a group share their leader's fields, but not its period.
            if let Some(period) = fixed_period(info).filter(|_| header.counters.is_empty()) {
                fields -= Has::PERIOD;
                attr.set_freq(0);
                attr.sample_period = period;
            }
            fields.set(Has::IDENTIFIER, !alone);
            if !header.counters.is_empty() {
                fields |= Has::READ;
                attr.read_format = (ReadFormat::GROUP | ReadFormat::ID).bits();
            }
            attr.sample_type = fields.bits();
            attr.size = Self::BYTES as u32;
            attr.set_sample_id_all(1);
            attr.set_comm_exec(1);
            attr.set_context_switch((header.switches && position == 0).into());
            let id = id_at(position);
            Self { info, id, attr }
        };
        infos.enumerate().map(describe).collect()
    }

    /// Has its records carry its id, even if it is the only attr.
    pub fn identify(&mut self) {
        self.attr.sample_type |= Has::IDENTIFIER.bits();
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&attr_bytes(&self.attr)[..Self::BYTES]);
    }
}

/// The period that all of an event's samples have, so that none needs to hold it. The kernel turns
/// a clock's frequency into one. Tracepoints, IBS and our own events weigh each sample anew.
fn fixed_period(info: &EventInfo) -> Option<u64> {
    let code = info.encoding;
    let is_steady = match code.type_id {
        abi::PERF_TYPE_HARDWARE | abi::PERF_TYPE_HW_CACHE | abi::PERF_TYPE_RAW => true,
        abi::PERF_TYPE_SOFTWARE => code.config < abi::PERF_COUNT_SW_DUMMY.into(),
        _ => false,
    };
    match info.rate? {
        Rate::Period(period) => is_steady.then_some(period),
        Rate::Frequency(hertz) => 1_000_000_000_u64
            .checked_div(hertz)
            .filter(|_| code.is_clock()),
    }
    .filter(|&period| period > 0)
}
