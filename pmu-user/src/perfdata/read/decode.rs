//! Decodes the records of a file, with what only a file adds: ids, running totals and our notes.

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use rustc_hash::FxHashMap;

use super::header::{AttrRole, Contents};
use crate::perfdata::extras;
use crate::perfdata::format::{SIDE_BAND_ID, kind};
use crate::perfdata::misc_cpu;
use crate::perfdata::note::{Note, Payload};
use crate::record::wire::{Cursor, Layout, Malformed, RawRecord, ReadFormat, ReadValue};
use crate::record::{
    Absence, EventIndex, Loss, LossReason, Record, Sample, Switch, Throttle, Tid, Time,
};

/// The most threads and ids whose last values are kept.
const MAX_TOTALS: usize = 1 << 22;

struct FileAttr {
    layout: Layout,
    role: AttrRole,
    /// Whether each thread's values under one id are totals of their own.
    per_thread: bool,
}

/// Finds the attr that wrote a record.
struct FileAttrs {
    /// Never empty.
    all: Vec<FileAttr>,
    ids: FxHashMap<u64, u32>,
}

impl FileAttrs {
    #[inline]
    fn by_id(&self, id: u64) -> Option<&FileAttr> {
        self.all.get(*self.ids.get(&id)? as usize)
    }

    #[inline]
    fn of(&self, frame: RawRecord) -> Option<&FileAttr> {
        let (first, others) = self.all.split_first()?;
        if others.is_empty() {
            return Some(first);
        }
        // The side-band records that perf makes up have no id, or one that no event has.
        let found = first.layout.id(frame).and_then(|id| self.by_id(id));
        found.or((!frame.is_sample()).then_some(first))
    }
}

pub struct Decoder {
    attrs: FileAttrs,
    ours: bool,
    counters: usize,
    uncore: usize,
    values: Vec<ReadValue>,
    totals: FxHashMap<(u64, Option<Tid>), u64>,
    /// Losses to a full ring that perf's closing totals have not yet repeated.
    unrepeated_losses: u64,
    latest: Time,
    /// Always a sample, so that its buffers are kept.
    sample: Record,
    /// The last record, if it was not a sample.
    other: Option<Record>,
}

impl Decoder {
    pub fn new(attrs: &[perf_event_attr], ids: FxHashMap<u64, u32>, contents: &Contents) -> Self {
        let attr = |(attr, &role): (&perf_event_attr, _)| FileAttr {
            layout: Layout::new(attr),
            role,
            per_thread: attr.inherit() != 0,
        };
        let all = attrs.iter().zip(&contents.roles).map(attr).collect();
        Self {
            attrs: FileAttrs { all, ids },
            ours: contents.ours,
            counters: contents.header.counters.len(),
            uncore: contents.header.uncore.len(),
            values: Vec::new(),
            totals: FxHashMap::default(),
            unrepeated_losses: 0,
            latest: Time(0),
            sample: Record::Sample(Box::default()),
            other: None,
        }
    }

    /// The time to sort a record by, if it has one. perf's closing totals of losses have none.
    #[inline]
    pub fn time(&self, frame: RawRecord) -> Option<Time> {
        let time = self.attrs.of(frame)?.layout.time(frame)?;
        (time.0 != 0 || frame.kind != abi::PERF_RECORD_LOST_SAMPLES).then_some(time)
    }

    /// What [`decode`](Self::decode) last found.
    #[inline]
    pub fn record(&self) -> &Record {
        self.other.as_ref().unwrap_or(&self.sample)
    }

    /// Whether the frame is a [`Record`].
    #[inline]
    pub fn decode(&mut self, frame: RawRecord) -> Result<bool, Malformed> {
        if frame.is_sample() {
            self.other = None;
            return self.decode_sample(frame).map(|()| true);
        }
        self.other = match Payload::Note.within(frame) {
            Some((_version, json)) => Some(Note::decode(json)?),
            None if frame.kind < kind::ATTR => self.decode_side_band(frame)?,
            None => None,
        };
        Ok(self.other.is_some())
    }

    #[inline]
    fn decode_sample(&mut self, frame: RawRecord) -> Result<(), Malformed> {
        let attr = self.attrs.of(frame).ok_or(Malformed)?;
        let (AttrRole::Event(event), Record::Sample(sample)) = (attr.role, &mut self.sample) else {
            return Err(Malformed);
        };
        let rest = attr.layout.decode_sample(frame, sample, &mut self.values)?;
        sample.event = event;
        self.latest = sample.time.unwrap_or(self.latest);
        let thread = sample.task.filter(|_| attr.per_thread).map(|task| task.tid);
        let has_ids = attr.layout.read_format.contains(ReadFormat::ID);
        for value in self.values.iter().filter(|_| has_ids) {
            let role = self.attrs.by_id(value.id).ok_or(Malformed)?.role;
            let before = self
                .totals
                .insert((value.id, thread), value.value)
                .unwrap_or(0);
            if self.totals.len() > MAX_TOTALS {
                self.totals.remove(&(value.id, thread));
                return Err(Malformed);
            }
            let delta = match value.value.checked_sub(before) {
                // The id of a thread that has ended has been given to a new one.
                None if thread.is_some() => value.value,
                _ => value.value.wrapping_sub(before),
            };
            match role {
                AttrRole::Counter(counter) => set_counter(sample, self.counters, counter, delta),
                // As in perf, a leader's own count weighs its sample. Ours has said so already.
                AttrRole::Event(leader) if leader == event && !self.ours && delta != 0 => {
                    sample.period = Some(delta);
                }
                _ => {}
            }
        }
        if self.ours {
            sample.cpu = sample.cpu.or(misc_cpu::decode(frame.misc));
            extras::decode(rest, self.uncore, sample)?;
        }
        Ok(())
    }

    fn decode_side_band(&mut self, frame: RawRecord) -> Result<Option<Record>, Malformed> {
        let FileAttr { layout, role, .. } = *self.attrs.of(frame).ok_or(Malformed)?;
        let event = match role {
            AttrRole::Event(event) => event,
            // The kernel throttles a whole group, but its leader's record says all there is.
            _ if matches!(
                frame.kind,
                abi::PERF_RECORD_THROTTLE | abi::PERF_RECORD_UNTHROTTLE
            ) =>
            {
                return Ok(None);
            }
            _ => EventIndex::default(),
        };
        let mut record = layout.decode_side_band(frame, event)?;
        if let Some(
            Record::Lost(Loss { cpu, .. })
            | Record::Throttle(Throttle { cpu, .. })
            | Record::Switch(Switch { cpu, .. }),
        ) = record.as_mut().filter(|_| self.ours)
        {
            *cpu = cpu.or(misc_cpu::decode(frame.misc));
        }
        Ok(match record {
            Some(Record::Lost(loss)) => self.classify_loss(loss, frame, layout).map(Record::Lost),
            record => record,
        })
    }

    /// Gives a loss its true reason, and counts none twice.
    fn classify_loss(&mut self, mut loss: Loss, frame: RawRecord, layout: Layout) -> Option<Loss> {
        let closing_total = loss.time.0 == 0 && layout.read_format.contains(ReadFormat::LOST);
        match loss.reason {
            LossReason::RingFull if self.ours && Cursor(frame.body).u64() == Ok(SIDE_BAND_ID) => {
                loss.reason = LossReason::SideBand;
            }
            LossReason::RingFull => {
                self.unrepeated_losses = self.unrepeated_losses.saturating_add(loss.count);
            }
            LossReason::Dropped if closing_total => {
                let repeated = loss.count.min(self.unrepeated_losses);
                self.unrepeated_losses -= repeated;
                return (loss.count > repeated).then_some(Loss {
                    time: self.latest,
                    cpu: None,
                    count: loss.count - repeated,
                    // Without a record of a full ring, nothing says that one was.
                    reason: match repeated {
                        0 => LossReason::Dropped,
                        _ => LossReason::RingFull,
                    },
                });
            }
            _ => {}
        }
        Some(loss)
    }
}

/// The counters of other groups than the sample's own stay absent.
#[inline]
fn set_counter(sample: &mut Sample, counters: usize, counter: usize, delta: u64) {
    sample.counters.resize(counters, Err(Absence::Unwatched));
    sample.counters[counter] = Ok(delta);
}
