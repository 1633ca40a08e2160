//! What is done about each departure and arrival, and which time that leaves unwatched.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use pmu_common::accounting::{Generation, HotplugState};
use pmu_common::maps::CpuSlot;

use super::handler::{HotplugHandler, Stage, lock};
use super::transitions::Transition;
use crate::capture::open::{Failure, OpenError};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::error::Result;
use crate::machine::{Cpu, CpuSet};
use crate::record::{CpuChange, CpuState, Gap, GapReason, Time};
use crate::sys::SharedArray;

pub struct Rearmer<F> {
    handler: Arc<Mutex<F>>,
    /// The state that the BPF programs step, if there are any.
    cpus: Option<Arc<SharedArray<CpuSlot>>>,
    /// CPUs that run unwatched, since when, and why.
    open_gaps: BTreeMap<Cpu, (Time, GapReason)>,
    /// Where each CPU's last gap ended, so that the next does not overlap it.
    gap_ends: BTreeMap<Cpu, Time>,
}

impl<F: HotplugHandler> Rearmer<F> {
    pub fn new(handler: Arc<Mutex<F>>, cpus: Option<Arc<SharedArray<CpuSlot>>>) -> Self {
        Self {
            handler,
            cpus,
            open_gaps: BTreeMap::new(),
            gap_ends: BTreeMap::new(),
        }
    }

    fn hotplug(&self, cpu: Cpu) -> Option<&HotplugState> {
        Some(&self.cpus.as_ref()?.get(cpu.index())?.hotplug)
    }

    fn arm(&self, cpu: Cpu, stage: Stage) -> Result<(), OpenError> {
        let mut handler = lock(&self.handler);
        if handler.wants(cpu, stage) {
            handler.arm(cpu, stage)
        } else {
            Ok(())
        }
    }

    /// The first arming. A CPU that changes meanwhile is put right by its transition.
    pub fn arm_all(&mut self, present: &CpuSet, online: &CpuSet) -> Result<()> {
        for cpu in present.iter().filter(|&cpu| !online.contains(cpu)) {
            lock(&self.handler).changed(CpuChange {
                time: Time::now(),
                cpu,
                state: CpuState::Offline,
            });
        }
        for cpu in online.iter() {
            let generation = self.hotplug(cpu).map(HotplugState::generation);
            match self
                .arm(cpu, Stage::Held)
                .and_then(|()| self.arm(cpu, Stage::Released))
            {
                Ok(()) => self
                    .hotplug(cpu)
                    .zip(generation)
                    .into_iter()
                    .for_each(|(hotplug, generation)| hotplug.arm(generation)),
                // Its departure or arrival ends this gap. If neither comes, it was never watched.
                Err(error) if error.failure == Failure::Offline => {
                    self.open_gaps
                        .insert(cpu, (Time::now(), GapReason::RearmFailed));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub fn apply(&mut self, transition: Transition) {
        let Transition {
            change,
            latest,
            generation,
            held_until,
        } = transition;
        let CpuChange { cpu, state, .. } = change;
        self.close_gap(cpu, latest);
        let mut handler = lock(&self.handler);
        handler.changed(change);
        handler.retire(cpu);
        let late = handler.wants(cpu, Stage::Released);
        let wanted = late || handler.wants(cpu, Stage::Held);
        drop(handler);
        if state == CpuState::Online && wanted {
            self.open_gaps.insert(cpu, (held_until, GapReason::Rearm));
            if let Err(error) = self.rearm(cpu, generation, held_until, late) {
                self.give_up(cpu, &error);
            }
        }
        if let Some(hotplug) = self.hotplug(cpu) {
            hotplug.release(generation);
        }
    }

    /// Closes the CPU's gap, unless it has left again: then its departure will.
    fn rearm(
        &mut self,
        cpu: Cpu,
        generation: Generation,
        held_until: Time,
        late: bool,
    ) -> Result<(), OpenError> {
        let is_current = |this: &Self| {
            this.hotplug(cpu)
                .is_none_or(|hotplug| hotplug.generation() == generation)
        };
        if !is_current(self) {
            return Ok(());
        }
        self.arm(cpu, Stage::Held)?;
        if late {
            let now = Time::now();
            if now < held_until {
                self.open_gaps.insert(cpu, (now, GapReason::SoftwareRearm));
            }
            self.hotplug(cpu)
                .inspect(|hotplug| hotplug.release(generation));
            self.arm(cpu, Stage::Released)?;
        }
        self.hotplug(cpu).inspect(|hotplug| hotplug.arm(generation));
        let armed = Time::now();
        if is_current(self) {
            self.close_gap(cpu, armed);
        }
        Ok(())
    }

    /// The gap stays open until the CPU leaves or the watch ends.
    fn give_up(&mut self, cpu: Cpu, error: &OpenError) {
        if let Some((start, reason)) = self.open_gaps.get_mut(&cpu) {
            // The release that follows cuts the hold short.
            *start = Time::now().min(*start);
            if error.failure != Failure::Offline {
                *reason = GapReason::RearmFailed;
                let cause = format!(
                    "CPU {cpu} came online but is not watched: {}: {}",
                    error.refusal.subject, error.refusal.rule
                );
                lock(&self.handler)
                    .report(Diagnostic::new(DiagnosticKind::Target, cause).fix(&error.refusal.fix));
            }
        }
    }

    fn close_gap(&mut self, cpu: Cpu, end: Time) {
        let Some((start, reason)) = self.open_gaps.remove(&cpu) else {
            return;
        };
        let last_end = self.gap_ends.entry(cpu).or_default();
        let start = start.max(*last_end);
        if start < end {
            *last_end = end;
            lock(&self.handler).gap(Gap {
                cpu,
                start,
                end,
                reason,
            });
        }
    }

    pub fn tick(&self) {
        lock(&self.handler).tick();
    }

    pub fn close_gaps(&mut self) {
        while let Some((&cpu, _)) = self.open_gaps.first_key_value() {
            self.close_gap(cpu, Time::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Refusal;

    /// A CPU that has always left again before its events can be opened.
    #[derive(Default)]
    struct AlwaysOffline(Vec<Gap>);

    impl HotplugHandler for AlwaysOffline {
        fn wants(&self, _: Cpu, _: Stage) -> bool {
            true
        }

        fn arm(&mut self, _: Cpu, _: Stage) -> Result<(), OpenError> {
            Err(OpenError {
                failure: Failure::Offline,
                refusal: Refusal::new("", "", ""),
            })
        }

        fn retire(&mut self, _: Cpu) {}

        fn gap(&mut self, gap: Gap) {
            self.0.push(gap);
        }

        fn report(&mut self, _: Diagnostic) {}
    }

    /// Where only the span of a departure is known, a gap lasts to its end and overlaps no other.
    #[test]
    fn a_gap_covers_an_uncertain_departure() {
        use CpuState::{Offline, Online};
        let handler = Arc::new(Mutex::new(AlwaysOffline::default()));
        let mut rearmer = Rearmer::new(Arc::clone(&handler), None);
        for (state, earliest, latest) in [
            (Online, 10, 20),
            (Offline, 20, 30),
            (Online, 20, 30),
            (Offline, 30, 40),
        ] {
            let (time, cpu) = (Time(earliest), Cpu(1));
            rearmer.apply(Transition {
                change: CpuChange { time, cpu, state },
                latest: Time(latest),
                generation: Generation::default(),
                held_until: time,
            });
        }
        let gaps = Vec::from_iter(lock(&handler).0.iter().map(|gap| (gap.start.0, gap.end.0)));
        assert_eq!(gaps, [(10, 30), (30, 40)]);
    }
}
