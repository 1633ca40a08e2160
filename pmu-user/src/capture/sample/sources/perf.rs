//! The kernel's own rings: the side band, and the samples that no program writes.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::Receiver;

use rustc_hash::FxHashMap;

use super::group_deltas::GroupDeltas;
use super::source::{RecordSource, Taken, split_counters};
use super::stack_copies::CopyRings;
use crate::capture::events::{IdChange, Role};
use crate::capture::sample::sampler::Sampler;
use crate::capture::sample::setup::Setup;
use crate::machine::CpuId;
use crate::record::wire::{Layout, RawRecord, ReadValue};
use crate::record::{EventIndex, LossReason, Record, Sample, Time, ibs};
use crate::sys::{KernelRing, Ring};

pub struct PerfRings {
    rings: Vec<KernelRing>,
    /// In the same order of CPUs, if there are any.
    copies: CopyRings,
    decoder: Decoder,
}

struct Decoder {
    side_band: Layout,
    switches: Option<Layout>,
    samplers: Vec<(Layout, Sampler)>,
    /// By the id that an event's records carry.
    roles: FxHashMap<u64, Role>,
    id_changes: Receiver<IdChange>,
    /// The ids that were closed in the last round, and in the one before. Records may still carry them.
    closed: [Vec<u64>; 2],
    deltas: GroupDeltas,
    shown_counters: usize,
    values: Vec<ReadValue>,
    cpu_id: CpuId,
}

impl PerfRings {
    pub fn new(
        [rings, copy_rings]: [Vec<KernelRing>; 2],
        setup: &Setup,
        threads_share_events: bool,
        id_changes: Receiver<IdChange>,
        cpu_id: CpuId,
    ) -> Self {
        let layout = |role| {
            let mut members = setup.groups.iter().flat_map(|group| &group.members);
            members
                .find(|member| member.role == role)
                .map(|member| Layout::new(&member.attr))
        };
        let unused = || Layout::new(&Default::default());
        let sampler = |sampler: &Sampler| (Layout::new(&sampler.attr), sampler.clone());
        let decoder = Decoder {
            side_band: layout(Role::SideBand).unwrap_or_else(unused),
            switches: layout(Role::Switches),
            samplers: setup.samplers.iter().map(sampler).collect(),
            roles: FxHashMap::default(),
            id_changes,
            closed: Default::default(),
            deltas: GroupDeltas::new(setup.counters.len(), threads_share_events),
            shown_counters: setup.shown_counters().len(),
            values: Vec::new(),
            cpu_id,
        };
        Self {
            rings,
            copies: CopyRings::new(copy_rings, layout(Role::StackCopy).unwrap_or_else(unused)),
            decoder,
        }
    }
}

impl RecordSource for PerfRings {
    fn queues(&self) -> usize {
        self.rings.len()
    }

    fn head(&mut self, queue: usize) -> Option<Time> {
        self.decoder.head(&mut self.rings[queue])
    }

    fn take(&mut self, queue: usize, sample: &mut Sample) -> Taken {
        let (ring, decoder) = (&mut self.rings[queue], &mut self.decoder);
        let taken = ring.peek().and_then(|bytes| decoder.decode(bytes, sample));
        ring.pop();
        if matches!(taken, Some(Taken::Sample))
            && decoder.samplers[sample.event.0].1.has_second_event
        {
            self.copies.give(queue, sample, || decoder.head(ring));
        }
        taken.unwrap_or(Taken::Malformed)
    }

    fn wakeups(&self) -> Vec<BorrowedFd<'_>> {
        (self.rings.iter().chain(&self.copies.rings))
            .map(AsFd::as_fd)
            .collect()
    }

    fn take_full(&mut self) -> Option<Time> {
        let time = |bytes: &[u8]| self.decoder.side_band.time(RawRecord::first(bytes).ok()??);
        let full = self
            .rings
            .iter_mut()
            .filter_map(|ring| ring.take_full(time));
        full.map(Option::unwrap_or_default).min()
    }

    fn begin_round(&mut self) {
        self.decoder.follow_ids();
    }

    fn end_round(&mut self) {
        (self.rings.iter_mut().chain(&mut self.copies.rings)).for_each(Ring::release);
    }
}

impl Decoder {
    fn follow_ids(&mut self) {
        self.closed.swap(0, 1);
        for id in self.closed[0].drain(..) {
            self.roles.remove(&id);
            self.deltas.forget_group(id);
        }
        for change in self.id_changes.try_iter() {
            match change {
                IdChange::Opened(id, role) => _ = self.roles.insert(id, role),
                IdChange::Closed(id) => self.closed[0].push(id),
            }
        }
    }

    /// The time of a ring's oldest record. All events here have their id and time at the same place.
    fn head(&self, ring: &mut KernelRing) -> Option<Time> {
        let record = RawRecord::first(ring.peek()?).ok().flatten();
        Some((record.and_then(|record| self.side_band.time(record))).unwrap_or_default())
    }

    /// `None` if the record is malformed, or comes from an event that has not been announced.
    fn decode(&mut self, bytes: &[u8], sample: &mut Sample) -> Option<Taken> {
        let frame = RawRecord::first(bytes).ok()??;
        let role = self
            .side_band
            .id(frame)
            .and_then(|id| self.roles.get(&id))
            .copied();
        let event = match role {
            Some(Role::Sampler(event)) => Some(event),
            _ => None,
        };
        if !frame.is_sample() {
            let record = self
                .side_band
                .decode_side_band(frame, event.unwrap_or(EventIndex(0)));
            return Some(
                record
                    .ok()?
                    .map_or(Taken::Nothing, |record| self.note(record)),
            );
        }
        let layout = match role? {
            Role::Sampler(event) => &self.samplers[event.0].0,
            _ => self.switches.as_ref()?,
        };
        layout.decode_sample(frame, sample, &mut self.values).ok()?;
        let tid = sample.task.unwrap_or_default().tid;
        self.deltas.charge(tid, &self.values);
        let Some(event) = event else {
            return Some(Taken::Nothing);
        };
        let (_, sampler) = &self.samplers[event.0];
        sample.event = event;
        self.deltas.take(tid, &mut sample.counters);
        split_counters(sample, sampler.event_count, self.shown_counters);
        if sampler.kind.is_ibs() {
            ibs::fill(sample, sampler.kind, self.cpu_id);
        }
        Some(Taken::Sample)
    }

    fn note(&mut self, record: Record) -> Taken {
        match &record {
            Record::Lost(loss) if loss.reason == LossReason::RingFull => {
                self.deltas.lose_track();
                return Taken::Overflow;
            }
            Record::Fork(fork) => self.deltas.begin(fork.task.tid),
            // Another thread's exec takes over the id of the first, which has just exited.
            Record::Comm(comm) if comm.exec => self.deltas.revive(comm.task.tid),
            Record::Exit(exit) => self.deltas.end(exit.task.tid),
            _ => {}
        }
        Taken::Other(record)
    }
}
