//! What an encoded event asks of its PMU, by the kernel's rules.

use perf_event_open_sys::bindings as abi;
use pmu_common::schedule::{Claim, Counters, Demand};

use super::hardware::{HardwarePmu, Rules};
use crate::event::{Encoding, Event};
use crate::machine::{Constraints, Family, Microarch, Pmu};

pub const SLOTS: u16 = 0x0400;
const INSTRUCTIONS: u16 = 0x00c0;
/// Reference cycles from Golden Cove and Gracemont on, and bus cycles before.
const REF_TSC_P: u16 = 0x013c;
/// Edge, invert, counter mask and the two TSX bits: a fixed counter has none of them.
const GENERAL_ONLY_BITS: u64 = 0x3_ff84_0000;
/// The extra registers after the offcore ones, of which there are at most four.
const LOAD_LATENCY: u8 = 4;
const FRONT_END: u8 = 5;
const SNOOP: u8 = 6;

/// `None` for an event that needs no counter. `alone` says that it has its group to itself.
pub(super) fn demand(hw: &HardwarePmu, event: &Event, alone: bool) -> Option<Demand> {
    if !event.modifiers.most_precise {
        return demand_at(hw, event, event.modifiers.precise);
    }
    // `:P` steps down from the top until the kernel takes it, which in a group may be sooner.
    let caps = hw.pmu.caps();
    let top = caps.get("max_precise").and_then(|top| top.parse().ok());
    let top: u8 = top.unwrap_or(3).min(if alone { 3 } else { 2 });
    let mut demands = (0..=top)
        .rev()
        .filter_map(|precise| demand_at(hw, event, precise));
    demands
        .find(|demand| !demand.counters.is_empty())
        .or(demand_at(hw, event, 0))
}

fn demand_at(hw: &HardwarePmu, event: &Event, precise: u8) -> Option<Demand> {
    let from_table = event
        .constraint
        .counters
        .map(|mask| Counters::general(mask as u32) | Counters::fixed((mask >> 32) as u16));
    let from_table = from_table.filter(|counters| !counters.is_empty());
    let Encoding {
        config, config1, ..
    } = event.encoding;
    let mut demand = match hw.rules {
        Rules::FreeRunning => return None,
        Rules::Ibs => Demand::any_of(Counters::ANY_GENERAL),
        Rules::Uncore if config == 0xff => Demand::any_of(Counters::fixed(1)),
        Rules::Uncore => Demand {
            // A box has one set of filter registers.
            claim: (config1 != 0 && hw.rules_known).then_some(single(0, config1)),
            ..Demand::any_of(from_table.unwrap_or(Counters::ANY_GENERAL))
        },
        Rules::Core { facts, smt } => {
            let mut demand = core_demand(facts, smt, event, precise);
            if let (false, Some(counters)) = (hw.rules_known, from_table) {
                let general = counters | Counters::fixed(u16::MAX);
                demand.counters = demand.counters & general;
            }
            demand
        }
    };
    demand.counters = demand.counters & hw.empty.counters();
    Some(demand)
}

fn core_demand(facts: &Microarch, smt: bool, event: &Event, precise: u8) -> Demand {
    let code = code(facts, event);
    match facts.family {
        Family::Amd
            if !event.encoding.is_generic() && event.encoding.config & 0xf_0000_00ff == 3 =>
        {
            Demand {
                paired: true,
                ..Demand::any_of(Counters::general(0x5555_5555))
            }
        }
        Family::Amd | Family::Arm => {
            Demand::any_of(facts.fixed_counter(code) | Counters::ANY_GENERAL)
        }
        Family::Intel => Demand {
            counters: intel_counters(facts, code, event, precise),
            paired: false,
            halves: smt && facts.smt_erratum && (0xd0..=0xd3).contains(&(code as u8)),
            claim: intel_claim(facts, code, event.encoding),
        },
    }
}

fn intel_counters(facts: &Microarch, code: u16, event: &Event, precise: u8) -> Counters {
    if let Some(index) = metric_index(facts, event) {
        return Counters::metrics(1 << index);
    }
    let allowed = |constraints: Constraints| {
        let (_, mask) = constraints.iter().find(|(codes, _)| codes.contains(code))?;
        Some(Counters::general(*mask))
    };
    let plain = event.encoding.is_generic() || event.encoding.config & GENERAL_ONLY_BITS == 0;
    let fixed = if plain && (code != REF_TSC_P || has_ref_tsc_p(&event.pmu)) {
        facts.fixed_counter(code)
    } else {
        Counters::NONE
    };
    // A code whose event byte is 0 is only a name for its fixed counter.
    let fixed_only =
        code & 0xff == 0 || (precise == 3 && code == INSTRUCTIONS && facts.metrics > 0);
    if fixed_only && !fixed.is_empty() {
        return fixed;
    }
    let counters = allowed(facts.pebs_constraints)
        .filter(|_| precise > 0)
        .or((!fixed.is_empty()).then_some(fixed | Counters::ANY_GENERAL))
        .or(allowed(facts.constraints))
        .unwrap_or(Counters::ANY_GENERAL);
    match precise {
        3 if code == INSTRUCTIONS => counters & (fixed | Counters::general(facts.most_precise)),
        3 => counters & Counters::general(facts.most_precise),
        _ => counters,
    }
}

/// Whether the kernel lets [`REF_TSC_P`] use the fixed counter of reference cycles. Linux 6.12 does
/// and 6.1 does not. One that does gives `ref-cycles` that code.
fn has_ref_tsc_p(pmu: &Pmu) -> bool {
    matches!(pmu.event_file("ref-cycles"), Some(Ok(terms)) if terms.contains("event=0x3c"))
}

fn intel_claim(facts: &Microarch, code: u16, encoding: Encoding) -> Option<Claim> {
    // The kernel picks the response value of a generic cache event, a different one for each.
    let generic = encoding.is_generic();
    let value = if generic {
        !(encoding.config & 0xff_ffff)
    } else {
        encoding.config1
    };
    if let Some(register) = facts
        .offcore
        .iter()
        .position(|offcore| offcore.code == code)
    {
        let holds = |at: &usize| generic || value & !facts.offcore[*at].mask == 0;
        let registers = (0..facts.offcore.len()).filter(holds);
        return Some(Claim {
            alternatives: registers.fold(0, |mask, at| mask | 1 << at),
            ..single(register as u8, value)
        });
    }
    let snoop = facts.snoop.iter().position(|&snoop| snoop == code);
    let register = (facts.load_latency == Some(code))
        .then_some(LOAD_LATENCY)
        .or(facts.front_end.contains(&code).then_some(FRONT_END))
        .or(snoop.map(|at| SNOOP + at as u8))?;
    Some(single(register, value))
}

fn single(register: u8, value: u64) -> Claim {
    Claim {
        value,
        register,
        alternatives: 0,
    }
}

/// What the register that `claim` needs is called.
pub(super) fn register_name(hw: &HardwarePmu, claim: Claim) -> &'static str {
    match (hw.rules, claim.register) {
        (Rules::Uncore, _) => "filter",
        (_, LOAD_LATENCY) => "load latency",
        (_, FRONT_END) => "front-end",
        (_, SNOOP..) => "snoop response",
        _ => "offcore response",
    }
}

/// Which field of the topdown register an event reads.
pub(super) fn metric_index(facts: &Microarch, event: &Event) -> Option<u8> {
    let [event, umask] = code(facts, event).to_le_bytes();
    umask
        .checked_sub(0x80)
        .filter(|&index| event == 0 && index < facts.metrics)
}

/// An event's unit mask and event byte. A generic event gets a code that is placed like the one
/// that the kernel gives it.
pub(super) fn code(facts: &Microarch, event: &Event) -> u16 {
    const ANYWHERE: u16 = 0x00c4;
    let encoding = event.encoding;
    let [cache, _, misses, _] = (encoding.config as u32).to_le_bytes();
    match encoding.type_id {
        abi::PERF_TYPE_HARDWARE => match encoding.config as u32 {
            abi::PERF_COUNT_HW_CPU_CYCLES => facts.cycles_code(),
            abi::PERF_COUNT_HW_INSTRUCTIONS => INSTRUCTIONS,
            abi::PERF_COUNT_HW_REF_CPU_CYCLES if has_ref_tsc_p(&event.pmu) => REF_TSC_P,
            abi::PERF_COUNT_HW_REF_CPU_CYCLES => 0x0300,
            abi::PERF_COUNT_HW_BUS_CYCLES => REF_TSC_P,
            _ => ANYWHERE,
        },
        abi::PERF_TYPE_HW_CACHE => match (cache.into(), misses) {
            (abi::PERF_COUNT_HW_CACHE_LL | abi::PERF_COUNT_HW_CACHE_NODE, _) => facts
                .offcore
                .first()
                .map_or(ANYWHERE, |offcore| offcore.code),
            (abi::PERF_COUNT_HW_CACHE_BPU, _) => ANYWHERE,
            (abi::PERF_COUNT_HW_CACHE_L1D | abi::PERF_COUNT_HW_CACHE_DTLB, 0) => 0x81d0,
            (abi::PERF_COUNT_HW_CACHE_L1D, _) => 0x0151,
            _ => 0x0185,
        },
        _ => encoding.config as u16,
    }
}
