//! Which PMU serves each of AMD's precise events.

use super::request::{Purpose, Request};
use crate::error::Refusal;
use crate::event::{Event, ibs};
use crate::machine::Machine;

/// Gives IBS the samplers that need it, and takes `P` from those that cannot have it: IBS does not
/// count, and shares a group with no other hardware event.
pub(super) fn assign_ibs(machine: &Machine, request: &mut Request) -> Result<(), Refusal> {
    let samples = request.purpose == Purpose::Sample;
    for group in &mut request.groups {
        let on_hardware = |event: &&Event| event.pmu.kind.has_counters();
        let alone = group.events.iter().filter(on_hardware).count() == 1;
        for event in &mut group.events {
            if samples {
                ibs::take_over_precise(machine, event)?;
            }
            if !(samples && alone) && ibs::is_forwarded(machine, event) {
                (event.modifiers.most_precise, event.modifiers.precise) = (false, 0);
            }
        }
    }
    Ok(())
}
