//! Follows the side-band records of a stream.

use super::libraries::Libraries;
use super::processes::{ProcessState, Processes};
use crate::machine::procfs;
use crate::record::{Header, LossReason, Pid, Record, Time};
use crate::symbols::image::ImageParts;

/// How often a live run forgets the libraries that are no longer mapped.
const SWEEP_NS: u64 = 30_000_000_000;
/// It does so sooner if this many, and half as many as it kept, have come since.
const SWEEP_LIBRARIES: usize = 128;

/// The mappings of all processes. It must [`observe`](Self::observe) every record, in order.
pub struct AddressSpaces<S = ()> {
    pub processes: Processes<S>,
    pub libraries: Libraries,
    next_sweep: Time,
    most_libraries: usize,
    /// Whether records were lost since the last sweep, and so perhaps those of exits.
    has_lost: bool,
}

impl<S: ProcessState> AddressSpaces<S> {
    /// `live` says that `/proc` describes the processes, and `parts` what to read of their files.
    pub fn new(header: &Header, live: bool, parts: ImageParts) -> Self {
        Self {
            processes: Processes::default(),
            libraries: Libraries::new(header, live, parts),
            next_sweep: Time(if live { 0 } else { u64::MAX }),
            most_libraries: if live { SWEEP_LIBRARIES } else { usize::MAX },
            has_lost: false,
        }
    }

    /// Says whether it swept, after which whatever is kept for a forgotten library can go too.
    #[inline]
    pub fn observe(&mut self, record: &Record) -> bool {
        match record {
            Record::Sample(sample) => {
                if let Some(now) = sample.time.filter(|&now| now > self.next_sweep) {
                    self.sweep(now);
                    return true;
                }
            }
            Record::Comm(comm) if comm.exec => self.processes.exec(comm.task, comm.time),
            Record::Fork(fork) => self.processes.fork(fork),
            Record::Exit(exit) => self.processes.exit(exit),
            Record::Mmap(hole) if hole.is_hole() => self.processes.unmap(hole),
            Record::Mmap(mmap) if mmap.task.pid != Pid::KERNEL => {
                self.processes.map(mmap, self.libraries.add(mmap));
                if self.libraries.count() > self.most_libraries {
                    self.sweep(mmap.time);
                    return true;
                }
            }
            Record::Lost(loss) if loss.reason == LossReason::SideBand => {
                self.processes.forget_mappings();
                self.has_lost = true;
            }
            _ => {}
        }
        false
    }

    fn sweep(&mut self, now: Time) {
        self.next_sweep = Time(now.0.saturating_add(SWEEP_NS));
        if std::mem::take(&mut self.has_lost) {
            self.processes.exit_unless(procfs::is_running, Time::now());
        }
        self.processes.expire(now);
        let mapped = self.processes.mapped_libraries();
        self.libraries.forget_all_but(mapped);
        let kept = self.libraries.count();
        self.most_libraries = kept + SWEEP_LIBRARIES.max(kept / 2);
    }
}
