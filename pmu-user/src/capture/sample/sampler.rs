//! One sampling event: its rate, what its samples carry, and who writes them.

use perf_event_open_sys::bindings::perf_event_attr;
use pmu_common::maps::SampleFlags;

use super::options::{CallGraph, Sampling};
use super::registers;
use crate::capture::hotplug::Stage;
use crate::capture::open::describe;
use crate::capture::rights::may_watch_kernel;
use crate::error::{Refusal, Result};
use crate::event::{Event, Modifiers, Rate, ibs};
use crate::machine::{Machine, PmuKind, kernel_setting};
use crate::record::wire::{ReadFormat, SampleType};
use crate::record::{EventInfo, Fields};

const DEFAULT_HERTZ: u64 = 4000;
/// The kernel's timer fires no more often, whatever the period.
const SHORTEST_CLOCK_PERIOD: u64 = 10_000;
/// Intel's `slots` and `mem-loads-aux`, which lead a group but must not sample.
const SILENT_LEADERS: [u64; 2] = [0x0400, 0x8203];

/// What every event but a `--read` counter tells when it is read.
pub const TALLY_FORMAT: ReadFormat = ReadFormat::ENABLED
    .union(ReadFormat::RUNNING)
    .union(ReadFormat::LOST);

/// Who writes an event's samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    Bpf { program: usize, flags: SampleFlags },
    KernelRing,
}

#[derive(Clone)]
pub struct Sampler {
    pub info: EventInfo,
    pub kind: PmuKind,
    pub attr: perf_event_attr,
    pub path: Path,
    /// Whether its count is the number of its overflows, which shows any that the kernel skipped.
    pub samples_every_event: bool,
}

impl Sampler {
    /// `None` for a member of a group that only counts. `program` is the BPF program to use, with
    /// the flags that the target gives it.
    pub fn new(
        machine: &Machine,
        options: &Sampling,
        event: &Event,
        program: Option<(usize, SampleFlags)>,
        notices: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        let kind = event.pmu.kind;
        let is_intel_leader = kind == PmuKind::Core
            && event.encoding.type_id != 0
            && SILENT_LEADERS.contains(&event.encoding.config)
            && ["slots", "mem-loads-aux"]
                .iter()
                .any(|name| event.name.to_ascii_lowercase().contains(name));
        if is_intel_leader || event.rate == Some(Rate::Period(0)) {
            return Ok(None);
        }
        let rate = rate(event, options, notices)?;
        let info = EventInfo {
            rate: Some(rate),
            fields: fields(event, options),
            ..described(machine, event)?
        };
        // The software events other than the clocks overflow in line, and are never throttled.
        let in_line = Stage::of([event]) == Stage::Released;
        let (attr, path) = match program {
            Some((program, mut flags)) => {
                flags |= duties_for(&info, kind, options);
                flags.set(SampleFlags::COUNT_THROTTLES, !in_line);
                flags.set(SampleFlags::IN_SWITCH, event.encoding.is_switch());
                (bpf_attr(&info, event, flags), Path::Bpf { program, flags })
            }
            None => (kernel_attr(&info), Path::KernelRing),
        };
        Ok(Some(Self {
            info,
            kind,
            attr,
            path,
            samples_every_event: in_line && rate == Rate::Period(1),
        }))
    }
}

/// An event as a recording describes it, which for a tracepoint takes its format.
pub fn described(machine: &Machine, event: &Event) -> Result<EventInfo> {
    let tracepoint = match &event.tracepoint {
        Some((system, name)) => Some((system.clone(), machine.tracepoint_format(system, name)?)),
        None => None,
    };
    Ok(EventInfo {
        tracepoint,
        ..describe(event)
    })
}

/// The attr of an event that writes to the kernel's ring but does not sample.
pub fn ring_attr(event: &Event) -> perf_event_attr {
    kernel_attr(&EventInfo {
        rate: Some(Rate::Period(0)),
        ..describe(event)
    })
}

fn kernel_attr(info: &EventInfo) -> perf_event_attr {
    let mut attr = info.attr();
    attr.read_format = TALLY_FORMAT.bits();
    // Recent kernels ask for the right to watch the kernel unless its frames are declined too.
    attr.set_exclude_callchain_kernel(attr.exclude_kernel());
    // Physical addresses take that right too, and the rest of a memory sample does not.
    if info.fields.memory && !may_watch_kernel() {
        attr.sample_type &= !SampleType::PHYS_ADDR.bits();
    }
    attr
}

/// The highest frequency that the kernel takes now. It lowers this when sampling costs too much.
pub fn frequency_limit() -> u64 {
    kernel_setting("perf_event_max_sample_rate").map_or(u64::MAX, i64::unsigned_abs)
}

fn rate(event: &Event, options: &Sampling, notices: &mut Vec<String>) -> Result<Rate, Refusal> {
    let default = match event.pmu.kind {
        PmuKind::Tracepoint => Rate::Period(1),
        _ => Rate::Frequency(DEFAULT_HERTZ),
    };
    let (rate, rounding) = ibs::rounded(event, event.rate.or(options.rate).unwrap_or(default));
    notices.extend(rounding.iter().map(ToString::to_string));
    let name = &event.name;
    if event.pmu.kind == PmuKind::Tracepoint && matches!(rate, Rate::Frequency(_)) {
        notices.push(format!(
            "{name}: at a frequency, the kernel guesses a tracepoint's periods, and their sum is no \
             count; for one, add /period=1/"
        ));
    }
    Ok(match rate {
        Rate::Period(0 | 0x8000_0000_0000_0000..) | Rate::Frequency(0) => {
            return Err(Refusal::new(
                name,
                "a period or frequency must be from 1 to 2^63 - 1",
                "give -c or -F such a number",
            ));
        }
        Rate::Period(..SHORTEST_CLOCK_PERIOD) if event.encoding.is_clock() => {
            notices.push(format!("{name}: the period is raised to {SHORTEST_CLOCK_PERIOD} ns, the shortest that the kernel keeps"));
            Rate::Period(SHORTEST_CLOCK_PERIOD)
        }
        Rate::Frequency(hertz) if hertz > frequency_limit() => {
            let limit = frequency_limit();
            notices.push(format!("{name}: sampling at {limit} Hz, not {hertz}, as kernel.perf_event_max_sample_rate allows no more"));
            Rate::Frequency(limit)
        }
        rate => rate,
    })
}

fn fields(event: &Event, options: &Sampling) -> Fields {
    let kind = event.pmu.kind;
    let names_memory = event
        .name
        .to_ascii_lowercase()
        .replace('_', "-")
        .contains("mem-");
    let pebs = kind == PmuKind::Core
        && event.modifiers.is_precise()
        && (options.data_addresses || options.memory || names_memory);
    let memory = pebs || kind == PmuKind::IbsOp;
    let user_stack_bytes = match options.call_graph {
        CallGraph::Dwarf(bytes) => bytes,
        CallGraph::None | CallGraph::FramePointers => 0,
    };
    Fields {
        stacks: options.call_graph != CallGraph::None,
        addr: options.data_addresses || memory,
        memory,
        raw: matches!(
            kind,
            PmuKind::IbsOp | PmuKind::IbsFetch | PmuKind::Tracepoint
        ),
        user_registers: if user_stack_bytes == 0 {
            0
        } else {
            registers::MASK
        },
        user_stack_bytes,
    }
}

fn duties_for(info: &EventInfo, kind: PmuKind, options: &Sampling) -> SampleFlags {
    let Fields {
        stacks,
        addr,
        memory,
        ..
    } = info.fields;
    let ibs = kind.is_ibs();
    [
        (SampleFlags::KERNEL_STACK, stacks),
        (
            SampleFlags::USER_STACK,
            options.call_graph == CallGraph::FramePointers,
        ),
        (SampleFlags::USER_STATE, info.fields.user_stack_bytes > 0),
        (SampleFlags::ACCESS, addr && !ibs),
        (SampleFlags::FILTER_ACCESS, memory && !ibs),
        (SampleFlags::IBS, ibs),
        (SampleFlags::FILTER_IBS_OP, kind == PmuKind::IbsOp),
        (SampleFlags::DROP_USER, ibs && info.modifiers.exclude_user),
        (
            SampleFlags::DROP_KERNEL,
            ibs && info.modifiers.exclude_kernel,
        ),
    ]
    .into_iter()
    .filter_map(|(duty, wanted)| wanted.then_some(duty))
    .collect()
}

/// Asks only for what drivers must fill in: newer kernels prepare every field that is asked for,
/// even though the program keeps the sample from being written.
fn bpf_attr(info: &EventInfo, event: &Event, flags: SampleFlags) -> perf_event_attr {
    let ibs = flags.contains(SampleFlags::IBS);
    let mut info = info.clone();
    if ibs {
        info.modifiers = Modifiers {
            pinned: info.modifiers.pinned,
            exclusive: info.modifiers.exclusive,
            ..Modifiers::default()
        };
    }
    let mut attr = info.attr();
    let mut asked = SampleType::empty();
    asked.set(SampleType::RAW, ibs);
    asked.set(
        SampleType::ADDR | SampleType::PHYS_ADDR | SampleType::WEIGHT_STRUCT | SampleType::DATA_SRC,
        flags.contains(SampleFlags::ACCESS),
    );
    // A precise sample's registers are not those of the interrupt, so only the driver can unwind.
    asked.set(SampleType::CALLCHAIN, ibs || event.modifiers.is_precise());
    attr.sample_type &= asked.bits();
    attr.set_exclude_callchain_user(0);
    (attr.sample_regs_user, attr.sample_stack_user) = (0, 0);
    attr.read_format = TALLY_FORMAT.bits();
    // This turns off PEBS batches, of which only the last sample would reach the program.
    attr.wakeup_events = 1;
    attr
}
