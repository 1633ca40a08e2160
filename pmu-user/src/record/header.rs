//! What is known before the first record: the events and the machine.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use perf_event_open_sys::bindings as abi;

use super::{BuildId, EventIndex, Time};
use crate::event::metric::SampledMetric;
use crate::event::{Encoding, Modifiers, Rate, Unit};
use crate::machine::{CpuId, Topology};
use crate::plan::sample::{CallGraph, Fields};

/// Describes a stream of records, live or from a file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Header {
    /// The events that sample.
    pub events: Vec<EventInfo>,
    /// The counters that are read for the sampled thread.
    pub counters: Vec<EventInfo>,
    /// The uncore counters that are read, each over all of its boxes.
    pub uncore: Vec<EventInfo>,
    /// Whether there is a record of each context switch.
    pub(crate) switches: bool,
    /// Whether it is about tasks wherever they run, and nobody asked perf to be told their CPUs.
    pub(crate) is_per_task: bool,
    /// Whether its hardware events may have been multiplexed, and it does not tell how.
    pub(crate) hides_multiplexing: bool,
    /// Whether a delta may cover all that its CPU ran, as in perf's groups on whole CPUs.
    pub(crate) deltas_span_threads: bool,
    /// The metrics for which events are sampled.
    pub(crate) metrics: Vec<SampledMetric>,
    pub(crate) host: Host,
    /// Build ids by path, from files that keep them apart from their mappings.
    pub(crate) build_ids: HashMap<PathBuf, BuildId>,
    pub(crate) stored: Stored,
    /// The level at which a file's records were compressed.
    pub(crate) zstd_level: Option<u32>,
}

/// What is known of a recording apart from its contents. A live stream has none of it.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    /// When its file was last written.
    pub written: Option<SystemTime>,
    /// The archive that it came in.
    pub archive: Option<std::sync::Arc<std::fs::File>>,
    /// A folder that holds the recorded machine's files under their paths.
    pub symfs: Option<PathBuf>,
}

impl Header {
    /// The name of a sampling event. A damaged file may refer to one that it lacks.
    pub(crate) fn event_name(&self, event: EventIndex) -> Option<&str> {
        self.events.get(event.0).map(|event| &*event.name)
    }
}

/// One event of a stream.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct EventInfo {
    /// The name to show.
    pub name: String,
    /// The name of its PMU, such as `cpu` or `ibs_op`; empty if a file does not tell.
    pub pmu: String,
    pub(crate) encoding: Encoding,
    pub(crate) modifiers: Modifiers,
    /// `None` for a counter that is only read.
    pub(crate) rate: Option<Rate>,
    pub(crate) unit: Unit,
    pub(crate) fields: Fields,
    /// A tracepoint's system, and the text of its tracefs `format` file.
    pub(crate) tracepoint: Option<(String, String)>,
}

impl EventInfo {
    const OFF_CPU: &str = "offcpu-time";

    /// The event of the waits, named and encoded as by perf. Its stacks are always whole.
    pub(crate) fn off_cpu(call_graph: CallGraph) -> Self {
        Self {
            name: Self::OFF_CPU.into(),
            pmu: "software".into(),
            encoding: Encoding {
                type_id: abi::PERF_TYPE_SOFTWARE,
                config: abi::PERF_COUNT_SW_BPF_OUTPUT.into(),
                ..Encoding::default()
            },
            rate: Some(Rate::Period(1)),
            fields: Fields {
                stacks: true,
                unwound: true,
                inlined: call_graph == CallGraph::Unwind { inlined: true },
                ..Fields::default()
            },
            ..Self::default()
        }
    }

    /// Whether it is counted by hardware.
    pub(crate) fn takes_a_counter(&self) -> bool {
        let in_software = [
            abi::PERF_TYPE_SOFTWARE,
            abi::PERF_TYPE_TRACEPOINT,
            abi::PERF_TYPE_BREAKPOINT,
        ];
        !in_software.contains(&self.encoding.type_id)
    }

    /// Whether its periods are nanoseconds off the CPU.
    pub(crate) fn is_off_cpu(&self) -> bool {
        self.name == Self::OFF_CPU
    }
}

/// The machine that a stream came from. What a file does not tell is empty.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub name: String,
    pub kernel_release: String,
    /// As `uname -m` prints it.
    pub arch: String,
    pub cpu_id: CpuId,
    /// The CPU's name, as its maker gives it.
    pub cpu_name: String,
    pub memory_kib: u64,
    pub topology: Topology,
    pub pmus: Vec<PmuInfo>,
    pub command_line: Vec<String>,
    pub wall_clock: Option<WallClock>,
}

impl Host {
    /// The wall-clock time of a moment on the records' clock.
    pub fn wall_time(&self, time: Time) -> Option<SystemTime> {
        self.wall_clock?.wall_time(time)
    }
}

/// One moment on both the wall clock and the records' clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WallClock {
    pub wall: SystemTime,
    pub time: Time,
}

impl WallClock {
    pub fn now() -> Self {
        let (wall, time) = (SystemTime::now(), Time::now());
        Self { wall, time }
    }

    pub fn wall_time(self, time: Time) -> Option<SystemTime> {
        let apart = Duration::from_nanos(time.0.abs_diff(self.time.0));
        match time < self.time {
            true => self.wall.checked_sub(apart),
            false => self.wall.checked_add(apart),
        }
    }

    pub fn time_of(self, wall: SystemTime) -> Time {
        let nanoseconds = |apart: Duration| u64::try_from(apart.as_nanos()).unwrap_or(u64::MAX);
        Time(match wall.duration_since(self.wall) {
            Ok(later) => self.time.0.saturating_add(nanoseconds(later)),
            Err(earlier) => self.time.0.saturating_sub(nanoseconds(earlier.duration())),
        })
    }
}

/// A PMU of the machine that a stream came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PmuInfo {
    pub name: String,
    pub type_id: u32,
    /// The files of its `caps` folder.
    pub caps: BTreeMap<String, String>,
}
