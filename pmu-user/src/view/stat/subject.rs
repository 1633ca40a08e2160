//! What was counted, for the heading.

use crate::capture::target::{Target, TargetKind};

/// The target in perf's words.
pub fn subject(target: &Target) -> String {
    let list = |ids: Vec<u32>| Vec::from_iter(ids.iter().map(u32::to_string)).join(",");
    match (&target.kind, &target.cpus) {
        (TargetKind::Command, _) => format!("'{}'", target.command.join(" ".as_ref()).display()),
        (TargetKind::Processes(pids), _) => format!(
            "process id '{}'",
            list(pids.iter().map(|pid| pid.0).collect())
        ),
        (TargetKind::Threads(tids), _) => format!(
            "thread id '{}'",
            list(tids.iter().map(|tid| tid.0).collect())
        ),
        (_, Some(cpus)) => format!("'CPU(s) {cpus}'"),
        (_, None) => "'system wide'".to_owned(),
    }
}
