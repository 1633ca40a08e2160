//! Follows the side-band records of a stream.

use super::libraries::Libraries;
use super::processes::{ProcessState, Processes};
use crate::record::{Header, LossReason, Pid, Record, Time};
use crate::symbols::image::ImageParts;

/// How often a live run frees the libraries that are no longer mapped.
const SWEEP_NS: u64 = 30_000_000_000;

/// The mappings of all processes. It must [`observe`](Self::observe) every record, in order.
pub struct AddressSpaces<S = ()> {
    pub processes: Processes<S>,
    pub libraries: Libraries,
    next_sweep: Time,
}

impl<S: ProcessState> AddressSpaces<S> {
    /// `live` says that `/proc` describes the processes, and `parts` what to read of their files.
    pub fn new(header: &Header, live: bool, parts: ImageParts) -> Self {
        Self {
            processes: Processes::default(),
            libraries: Libraries::new(header, live, parts),
            next_sweep: Time(if live { 0 } else { u64::MAX }),
        }
    }

    #[inline]
    pub fn observe(&mut self, record: &Record) {
        match record {
            Record::Sample(sample) => {
                if let Some(now) = sample.time.filter(|&now| now > self.next_sweep) {
                    self.sweep(now);
                }
            }
            Record::Comm(comm) if comm.exec => self.processes.exec(comm.task, comm.time),
            Record::Fork(fork) => self.processes.fork(fork),
            Record::Exit(exit) => self.processes.exit(exit),
            Record::Mmap(mmap) if mmap.task.pid != Pid::KERNEL => {
                self.processes.map(mmap, self.libraries.add(mmap));
            }
            Record::Lost(loss) if loss.reason == LossReason::SideBand => {
                self.processes.forget_mappings()
            }
            _ => {}
        }
    }

    fn sweep(&mut self, now: Time) {
        self.next_sweep = Time(now.0.saturating_add(SWEEP_NS));
        self.processes.expire(now);
        let mapped = self.processes.mapped_libraries();
        self.libraries.release_all_but(mapped);
    }
}
