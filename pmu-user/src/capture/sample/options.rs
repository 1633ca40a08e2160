//! What to sample, as the user says it.

use std::path::PathBuf;

use pmu_common::memory::Ops;

use crate::capture::level::Level;
use crate::capture::target::Target;
use crate::event::{ListFilter, Rate};
use crate::plan::sample::CallGraph;

/// What to sample. By default that is `cycles` at 4,000 Hz, as precisely as the machine allows, or
/// `cpu-clock` where there is no PMU.
#[derive(Clone, Debug, Default)]
pub struct Sampling {
    pub(crate) target: Target,
    pub(crate) events: Vec<String>,
    pub(crate) filters: Vec<ListFilter>,
    pub(crate) reads: Vec<String>,
    /// Each input of these metrics samples too.
    pub(crate) metrics: Vec<String>,
    /// Tell how the events are multiplexed from time to time, and not only at the end.
    pub(crate) live_coverage: bool,
    pub(crate) rate: Option<Rate>,
    /// Refuse a frequency that the kernel does not allow, rather than lower it.
    pub(crate) strict_frequency: bool,
    pub(crate) level: Level,
    pub(crate) call_graph: CallGraph,
    /// The filter of the branch stacks, if any are wanted.
    pub(crate) branches: Option<String>,
    pub(crate) data_addresses: bool,
    /// Add samples of the time that threads spend off the CPU.
    pub(crate) off_cpu: bool,
    /// Add this CPU's events for loads and stores.
    pub(crate) memory: bool,
    pub(crate) memory_ops: Ops,
    pub(crate) min_latency: u64,
    /// The size of each CPU's ring, a power of two.
    pub(crate) ring_bytes: Option<usize>,
    /// Add a record of each context switch.
    pub(crate) switch_events: bool,
    /// Have a recording tell perf too of each sample's CPU, whatever the target.
    pub(crate) sample_cpu: bool,
    pub(crate) max_samples: Option<u64>,
    /// Use the kernel's own ring even where BPF would work.
    pub(crate) without_bpf: bool,
    /// Read each process's arguments.
    pub(crate) command_lines: bool,
    pub(crate) events_dir: Option<PathBuf>,
}

impl Sampling {
    /// Samples `target` with the default event.
    pub fn of(target: Target) -> Self {
        Self {
            target,
            ..Self::default()
        }
    }

    /// Samples these events, in perf's syntax.
    #[must_use]
    pub fn events(mut self, list: impl Into<String>) -> Self {
        self.events.push(list.into());
        self
    }

    /// Keeps those hits of the tracepoints in the last [`events`](Self::events) for which `filter`
    /// holds. It has the kernel's syntax, as in `fd == 1 && count > 4096`.
    #[must_use]
    pub fn filter(mut self, filter: impl Into<String>) -> Self {
        let (list, text) = (self.events.len().checked_sub(1), filter.into());
        self.filters.push(ListFilter { list, text });
        self
    }

    /// Reads these counters with every sample.
    #[must_use]
    pub fn read(mut self, list: impl Into<String>) -> Self {
        self.reads.push(list.into());
        self
    }

    /// Samples this many times a second.
    #[must_use]
    pub fn frequency(self, hertz: u64) -> Self {
        Self {
            rate: Some(Rate::Frequency(hertz)),
            ..self
        }
    }

    /// Samples once in this many events.
    #[must_use]
    pub fn period(self, events: u64) -> Self {
        Self {
            rate: Some(Rate::Period(events)),
            ..self
        }
    }

    /// Adds the last branches before each sample. `filter` is that of `perf record -j`, such as
    /// `any` or `any_call,u`. It takes Intel's LBR or AMD's LbrExtV2. The default event is then `branches`.
    #[must_use]
    pub fn branches(mut self, filter: impl Into<String>) -> Self {
        self.branches = Some(filter.into());
        self
    }

    /// Adds the event `offcpu-time`, whose samples have a [`Wait`](crate::Wait) and its stacks.
    #[must_use]
    pub fn off_cpu(self) -> Self {
        Self {
            off_cpu: true,
            ..self
        }
    }

    /// Adds the kernel and user stacks to each sample. They need no frame pointers.
    #[must_use]
    pub fn stacks(self) -> Self {
        Self {
            call_graph: CallGraph::Unwind { inlined: false },
            ..self
        }
    }
}
