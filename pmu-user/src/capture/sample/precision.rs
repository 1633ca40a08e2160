//! Asks the kernel how precise a `:P` event can be, so that the plan and the recording know.

use crate::capture::events::serves;
use crate::capture::open::{Scope, counting_attr, open};
use crate::capture::target::Watch;
use crate::event::Event;
use crate::machine::Machine;
use crate::sys::PerfEvent;

/// One that every PMU takes.
const TRIAL_PERIOD: u64 = 1 << 20;

/// The `precise_ip` that each event of `group` gets on this target, by opening the group disabled.
/// It is `None` without `:P`, and if the event does not open at all: the real attempt will say why.
pub fn granted(
    machine: &Machine,
    group: &[Event],
    samples: &[bool],
    watch: Watch<'_>,
) -> Vec<Option<u8>> {
    let serves_group = |&cpu: &_| group.iter().all(|event| serves(&event.pmu, cpu));
    let scope = match (watch, machine.topology.online.iter().find(serves_group)) {
        (Watch::Cpus { cgroup }, Some(cpu)) => Scope::Cpu(cpu, cgroup),
        _ => Scope::THIS_THREAD,
    };
    if !group.iter().any(|event| event.modifiers.most_precise) {
        return vec![None; group.len()];
    }
    let mut opened: Vec<PerfEvent> = Vec::new();
    let grant = |(event, &samples): (&Event, &bool)| {
        let levels = match event.modifiers {
            _ if !samples => 0..=0,
            asked if asked.most_precise => 0..=3,
            asked => asked.precise..=asked.precise,
        };
        let (level, member) = levels.rev().find_map(|level| {
            let mut trial = event.clone();
            (trial.modifiers.precise, trial.modifiers.most_precise) = (level, false);
            let mut attr = counting_attr(&trial);
            attr.set_disabled(1);
            attr.sample_period = if samples { TRIAL_PERIOD } else { 0 };
            Some((level, open(&trial, &attr, scope, opened.first()).ok()?))
        })?;
        opened.push(member);
        event.modifiers.most_precise.then_some(level)
    };
    group.iter().zip(samples).map(grant).collect()
}
