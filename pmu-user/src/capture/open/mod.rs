//! Opens one event, or says why the kernel would not.

mod explain;

use std::os::fd::BorrowedFd;

use perf_event_open_sys::bindings::perf_event_attr;
use rustix::io::Errno;
use rustix::process::Resource;

pub(crate) use explain::{Failure, OpenError};

use crate::event::Event;
use crate::machine::Cpu;
use crate::record::{EventInfo, Tid};
use crate::sys::{self, PerfEvent, Subject};
use explain::Attempt;

/// Where an event counts.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// Thread 0 is the caller. Without a CPU, the event follows the thread everywhere.
    Thread(Tid, Option<Cpu>),
    /// One CPU, for one cgroup or for everyone.
    Cpu(Cpu, Option<BorrowedFd<'a>>),
}

/// How streams and files describe `event`, before any choice about sampling.
pub fn describe(event: &Event) -> EventInfo {
    EventInfo {
        name: event.name.clone(),
        pmu: event.pmu.name.clone(),
        encoding: event.encoding,
        modifiers: event.modifiers,
        unit: event.unit.clone(),
        ..EventInfo::default()
    }
}

/// The attr of `event` as a counter that [`PerfEvent::read`] can read.
pub fn counting_attr(event: &Event) -> perf_event_attr {
    let mut attr = describe(event).attr();
    attr.read_format = PerfEvent::TIMES;
    attr
}

/// Opens `attr`, which was made from `event`. A member of a group follows its leader, so it is
/// never disabled or pinned itself.
pub fn open(
    event: &Event,
    attr: &perf_event_attr,
    scope: Scope<'_>,
    leader: Option<&PerfEvent>,
) -> Result<PerfEvent, OpenError> {
    let mut attr = *attr;
    if leader.is_some() {
        attr.set_disabled(0);
        attr.set_enable_on_exec(0);
        attr.set_pinned(0);
        attr.set_exclusive(0);
    }
    if event.modifiers.most_precise {
        attr.set_precise_ip(3);
    }
    let (subject, cpu) = match scope {
        Scope::Thread(tid, cpu) => (Subject::Thread(tid.0), cpu),
        Scope::Cpu(cpu, cgroup) => (cgroup.map_or(Subject::Everyone, Subject::Cgroup), Some(cpu)),
    };
    loop {
        let errno = match PerfEvent::open(&attr, subject, cpu.map(|cpu| cpu.0), leader) {
            Ok(opened) => return Ok(opened),
            Err(error) => Errno::from_io_error(&error).unwrap_or(Errno::IO),
        };
        match errno {
            Errno::MFILE if sys::raise_limit(Resource::Nofile) => {}
            // On AMD, a precise event that IBS cannot stand in for does not exist.
            Errno::INVAL | Errno::OPNOTSUPP | Errno::NOENT
                if event.modifiers.most_precise && attr.precise_ip() > 0 =>
            {
                attr.set_precise_ip(attr.precise_ip() - 1);
            }
            _ => {
                return Err(Attempt {
                    event,
                    attr: &attr,
                    scope,
                    grouped: leader.is_some(),
                }
                .explain(errno));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Catalog;
    use crate::machine::Machine;
    use crate::sys::fake::answer_opens_with;

    fn try_open(text: &str) -> Result<PerfEvent, OpenError> {
        let machine = Machine::current().unwrap();
        let event = &Catalog::new(&machine, None).parse(&[text]).unwrap()[0].events[0];
        open(
            event,
            &counting_attr(event),
            Scope::Thread(Tid(0), None),
            None,
        )
    }

    /// Whatever the kernel answers, the refusal names the event and has a rule and a fix.
    #[test]
    fn no_errno_stands_bare() {
        thread_local!(static ERRNO: std::cell::Cell<i32> = const { std::cell::Cell::new(0) });
        answer_opens_with(|_| Err(Errno::from_raw_os_error(ERRNO.get())));
        for errno in 1..=133 {
            ERRNO.set(errno);
            let refusal = try_open("page-faults").unwrap_err().refusal;
            assert_eq!(refusal.subject, "page-faults");
            assert!(
                !refusal.fix.is_empty() && !refusal.rule.contains("Invalid argument"),
                "{refusal}"
            );
        }
    }

    /// As on AMD, whose kernel knows only a few events as precise ones.
    #[test]
    fn an_event_may_exist_only_imprecisely() {
        answer_opens_with(|attr| {
            Err(match attr.precise_ip() {
                0 => Errno::SRCH,
                _ => Errno::NOENT,
            })
        });
        let [most, exact] =
            ["page-faults:P", "page-faults:p"].map(|text| try_open(text).unwrap_err());
        assert_eq!(most.failure, Failure::Exited);
        assert!(exact.refusal.fix.contains(":P"), "{exact}");
    }

    /// `:P` steps down to the precision that the PMU has, and `:ppp` does not.
    #[test]
    fn most_precise_steps_down() {
        answer_opens_with(|attr| {
            Err(if attr.precise_ip() > 1 {
                Errno::OPNOTSUPP
            } else {
                Errno::SRCH
            })
        });
        assert_eq!(
            try_open("page-faults:P").unwrap_err().failure,
            Failure::Exited
        );
        assert!(
            try_open("page-faults:ppp")
                .unwrap_err()
                .refusal
                .fix
                .contains(":P")
        );
    }
}
