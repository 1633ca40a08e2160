//! Makes a [`Header`] of a preamble, and says what each attr is in it.

use perf_event_open_sys::bindings as abi;
use rustc_hash::FxHashMap;

use super::preamble::Preamble;
use crate::perfdata::description::Description;
use crate::perfdata::features::{self, Feature};
use crate::record::wire::{Malformed, SampleType};
use crate::record::{EventIndex, EventInfo, Fields, Header, Host};

/// The longest name, and the largest format of a tracepoint, that is taken from a feature. Many
/// attrs can share one, and each gets a copy.
const MAX_NAME_BYTES: usize = 1 << 10;
const MAX_FORMAT_BYTES: usize = 32 << 20;

/// What an attr stands for.
#[derive(Clone, Copy)]
pub enum AttrRole {
    Event(EventIndex),
    /// A position in [`Header::counters`].
    Counter(usize),
    /// perf's dummy event, which carries only side-band records.
    SideBand,
}

pub struct Contents {
    pub header: Header,
    /// One for each attr.
    pub roles: Vec<AttrRole>,
    /// Whether we wrote it: then it is in time order, and its samples may have extras.
    pub ours: bool,
}

impl Contents {
    pub fn new(preamble: &mut Preamble) -> Self {
        let mut header = Header {
            switches: preamble.attrs.iter().any(|attr| attr.context_switch() != 0),
            ..Header::default()
        };
        let mut corrupt = features::read_host(&preamble.features, &mut header);
        let mut infos: Vec<_> = preamble.attrs.iter().map(EventInfo::from_attr).collect();
        if add_names(preamble, &mut infos).is_err() {
            corrupt.push(Feature::EventNames);
        }
        if add_tracepoints(preamble, &mut infos).is_err() {
            corrupt.push(Feature::TracingData);
        }
        for feature in corrupt {
            preamble
                .damage
                .add(format!("the {feature:?} part of its header is corrupt"));
        }
        for info in &mut infos {
            info.pmu = pmu_name(&header.host, info).unwrap_or_default();
            if info.name.is_empty() {
                info.name = fallback_name(info);
            }
            if info.rate.is_none() {
                info.fields = Fields::default();
            }
        }
        let ours = !preamble.description.is_empty();
        let described = serde_json::from_slice::<Description>(&preamble.description)
            .is_ok_and(|description| description.complete(&infos, &mut header).is_ok());
        let roles = if described {
            let events = (0..header.events.len())
                .map(EventIndex)
                .map(AttrRole::Event);
            events
                .chain((0..header.counters.len()).map(AttrRole::Counter))
                .collect()
        } else {
            if ours {
                preamble
                    .damage
                    .add("its description of units and uncore counters is corrupt");
            }
            assign_roles(preamble, infos, &mut header)
        };
        Self {
            header,
            roles,
            ours,
        }
    }
}

/// In a `:S` group only the leader has a period.
fn assign_roles(preamble: &Preamble, infos: Vec<EventInfo>, header: &mut Header) -> Vec<AttrRole> {
    let is_dummy = |info: &EventInfo| {
        let code = info.encoding;
        (code.type_id, code.config) == (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_DUMMY.into())
    };
    let reads = (preamble.attrs.iter()).any(|attr| attr.sample_type & SampleType::READ.bits() != 0);
    header.deltas_span_threads = reads;
    header.hides_multiplexing = may_take_turns(preamble, &infos);
    let only_dummies = infos.iter().all(is_dummy);
    (header.events, header.counters) = (Vec::new(), Vec::new());
    let role = |info: EventInfo| {
        if is_dummy(&info) && !only_dummies {
            AttrRole::SideBand
        } else if reads && info.rate.is_none() {
            header.counters.push(info);
            AttrRole::Counter(header.counters.len() - 1)
        } else {
            header.events.push(info);
            AttrRole::Event(EventIndex(header.events.len() - 1))
        }
    };
    infos.into_iter().map(role).collect()
}

/// Whether a core's PMU has more events than it surely has counters, and not all in one group.
fn may_take_turns(preamble: &Preamble, infos: &[EventInfo]) -> bool {
    const FEWEST_COUNTERS: usize = 4;
    let mut by_pmu = FxHashMap::<_, (usize, usize)>::default();
    let all = infos.iter().zip(&preamble.attrs);
    for (info, attr) in all.filter(|(info, _)| info.takes_a_counter()) {
        let (events, groups) = by_pmu.entry(&info.pmu).or_default();
        *events += 1;
        // perf opens only the leaders disabled.
        *groups += usize::from(attr.disabled() != 0);
    }
    (by_pmu.values()).any(|&(events, groups)| events > FEWEST_COUNTERS && groups != 1)
}

fn add_names(preamble: &Preamble, infos: &mut [EventInfo]) -> Result<(), Malformed> {
    for info in infos.iter_mut() {
        let name = preamble.names_by_config.get(&info.encoding.config);
        info.name
            .extend(name.filter(|name| name.len() <= MAX_NAME_BYTES).cloned());
    }
    for (id, name) in &preamble.names_by_id {
        if let Some(&position) = preamble.ids.get(id) {
            infos[position as usize].name.clone_from(name);
        }
    }
    if let Some(body) = preamble.features.get(&Feature::EventNames) {
        for (info, name) in infos.iter_mut().zip(features::event_names(body)?) {
            info.name = name;
        }
    }
    Ok(())
}

fn add_tracepoints(preamble: &Preamble, infos: &mut [EventInfo]) -> Result<(), Malformed> {
    let Some(body) = preamble.features.get(&Feature::TracingData) else {
        return Ok(());
    };
    let tracepoints = features::tracepoints(body)?;
    let mut room = MAX_FORMAT_BYTES;
    for info in infos {
        if info.encoding.type_id == abi::PERF_TYPE_TRACEPOINT
            && let Some(&(system, format)) = tracepoints.get(&info.encoding.config)
        {
            room = room
                .checked_sub(system.len() + format.len())
                .ok_or(Malformed)?;
            info.tracepoint = Some((system.to_owned(), format.to_owned()));
        }
    }
    Ok(())
}

fn pmu_name(host: &Host, info: &EventInfo) -> Option<String> {
    let type_id = match info.encoding.type_id {
        // On hybrid cores, a generic event names its PMU in the top of its config.
        abi::PERF_TYPE_HARDWARE | abi::PERF_TYPE_HW_CACHE => match info.encoding.config >> 32 {
            0 => abi::PERF_TYPE_RAW,
            type_id => type_id as u32,
        },
        type_id => type_id,
    };
    let pmu = host.pmus.iter().find(|pmu| pmu.type_id == type_id)?;
    (pmu.name.len() <= MAX_NAME_BYTES).then(|| pmu.name.clone())
}

/// For a file that has lost its names.
fn fallback_name(info: &EventInfo) -> String {
    let code = info.encoding;
    let numbers = || format!("type={},config={:#x}", code.type_id, code.config);
    code.generic_name().map_or_else(numbers, str::to_owned)
}
