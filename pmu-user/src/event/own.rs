//! The events that pmu opens for its own ends.

use std::sync::Arc;

use perf_event_open_sys::bindings as abi;

use super::Event;
use crate::machine::{Pmu, PmuKind};

impl Event {
    /// A clock that takes the least rights.
    pub(crate) fn user_clock() -> Self {
        let pmu = Pmu::new("software", abi::PERF_TYPE_SOFTWARE, PmuKind::Software, None);
        let mut clock = Self::blank("pmu's own clock", &Arc::new(pmu));
        clock.encoding.config = abi::PERF_COUNT_SW_CPU_CLOCK.into();
        (clock.modifiers.exclude_kernel, clock.modifiers.exclude_hv) = (true, true);
        clock
    }

    /// The same for the cycles of one kind of a hybrid machine's cores.
    pub(crate) fn user_cycles_on(pmu: &Arc<Pmu>) -> Self {
        let mut cycles = Self {
            pmu: Arc::clone(pmu),
            ..Self::user_clock()
        };
        cycles.encoding.type_id = abi::PERF_TYPE_HARDWARE;
        cycles.encoding.config =
            u64::from(pmu.type_id) << 32 | u64::from(abi::PERF_COUNT_HW_CPU_CYCLES);
        cycles
    }
}
