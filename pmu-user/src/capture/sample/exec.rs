//! What `exec` means for the events on a thread: they start, or the kernel takes them away.

use rustc_hash::{FxHashMap, FxHashSet};

use super::sampler::{OverflowContext, Sampler};
use super::setup::Setup;
use crate::capture::target::{Attached, SETUID_EXEC, Watch};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::record::{LossReason, Record, Sample, Tid};

#[derive(Default)]
pub struct Execs {
    /// Until a command's `exec`, whether each sampler can fire before it.
    fires_early: Vec<bool>,
    /// Only events that threads inherit can be taken away.
    inherits: bool,
    /// The threads that are inside `exec`, with their programs.
    starting: FxHashMap<Tid, String>,
    told: FxHashSet<String>,
}

impl Execs {
    pub fn new(attached: &Attached, setup: &Setup) -> Self {
        // A clock starts so late in `exec` that only its counters, which start later still, tell.
        let fires_early = |sampler: &Sampler| match sampler.context {
            OverflowContext::Pmi => true,
            OverflowContext::Timer => !setup.counters.is_empty(),
            OverflowContext::Task => false,
        };
        let waiting = setup.samplers.iter().filter(|_| attached.starts_on_exec());
        Self {
            fires_early: waiting.map(fires_early).collect(),
            inherits: matches!(attached.watch(), Watch::Threads { inherit: true }),
            ..Self::default()
        }
    }

    /// Whether an interrupt took it while the command was still a copy of this program.
    #[inline]
    pub fn is_early(&self, sample: &Sample) -> bool {
        self.fires_early.get(sample.event.0) == Some(&true)
    }

    /// Names each program that loses its events, once. That looks like an exit right after `exec`,
    /// before the new program has mapped anything.
    pub fn observe(&mut self, record: &Record) -> Option<Diagnostic> {
        match record {
            Record::Comm(comm) if comm.exec && self.inherits => {
                self.fires_early.clear();
                self.starting.insert(comm.task.tid, comm.name.clone());
            }
            Record::Mmap(mmap) => _ = self.starting.remove(&mmap.task.tid),
            Record::Lost(loss) if loss.reason == LossReason::SideBand => self.starting.clear(),
            Record::Exit(exit) => {
                let program = self.starting.remove(&exit.task.tid)?;
                let cause = format!("{program} and its children are not sampled: {SETUID_EXEC}");
                return self
                    .told
                    .insert(program)
                    .then(|| Diagnostic::new(DiagnosticKind::Target, cause));
            }
            _ => {}
        }
        None
    }
}
