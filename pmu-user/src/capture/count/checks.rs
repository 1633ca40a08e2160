//! Ways of counting that cannot work, or that would count nothing.

use super::totals::AggrMode;
use crate::capture::target::{Target, TargetKind};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::error::Refusal;
use crate::event::Event;

/// Refuses a `split`, asked for with `flag`, that the target's counters cannot give.
pub fn check_target(
    target: &Target,
    split: AggrMode,
    flag: &str,
    all_uncore: bool,
) -> Result<(), Refusal> {
    let on_cpus = matches!(target.kind, TargetKind::Machine | TargetKind::Cgroup(_));
    let follows = "a thread's counter follows it over all CPUs";
    match split {
        _ if target.cpus.is_some() && (!on_cpus || split == AggrMode::Thread) => Err(Refusal::new(
            "-C",
            follows,
            "leave out -C, or else -p, -t and --per-thread",
        )),
        AggrMode::Thread if target.kind == TargetKind::Command => {
            let rule =
                "it tells apart the threads that exist at the start, and a command has none yet";
            Err(Refusal::new(
                flag,
                rule,
                "start the command yourself, and use -p",
            ))
        }
        AggrMode::Whole | AggrMode::Thread => Ok(()),
        _ if on_cpus || all_uncore => Ok(()),
        _ => Err(Refusal::new(
            flag,
            follows,
            "count on CPUs, with -a, -C or -G",
        )),
    }
}

pub fn ignored_level(event: &Event) -> Option<Diagnostic> {
    let narrows = event.modifiers.exclude_user || event.modifiers.exclude_kernel;
    let why = "the kernel counts a clock in user and kernel code alike, whatever its modifiers";
    (narrows && event.encoding.is_clock())
        .then(|| Diagnostic::new(DiagnosticKind::Event, why).about(&event.name))
}

pub fn always_zero<'a>(events: impl Iterator<Item = &'a Event>) -> Option<Diagnostic> {
    let unseen =
        events.filter(|event| event.modifiers.exclude_kernel && event.encoding.is_scheduling());
    let names: Vec<&str> = unseen.map(|event| &*event.name).collect();
    let why = "switches and migrations occur only in the kernel";
    (!names.is_empty()).then(|| {
        Diagnostic::new(
            DiagnosticKind::Event,
            format!("{} will stay at 0: {why}", names.join(" and ")),
        )
    })
}
