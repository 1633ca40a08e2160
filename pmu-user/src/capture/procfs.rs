//! Processes and threads as `/proc` lists them. What ends meanwhile is simply not there.

use std::fs;

use crate::record::{Pid, Tid};

fn numbered(folder: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn processes() -> Vec<Pid> {
    numbered("/proc").map(Pid).collect()
}

pub fn threads(pid: Pid) -> Vec<Tid> {
    numbered(&format!("/proc/{}/task", pid.0))
        .map(Tid)
        .collect()
}

/// One line of a thread's `status` file, without its label.
fn status(tid: Tid, label: &str) -> Option<String> {
    let text = fs::read(format!("/proc/{}/status", tid.0)).ok()?;
    let text = String::from_utf8_lossy(&text);
    text.lines()
        .find_map(|line| Some(line.strip_prefix(label)?.trim().to_owned()))
}

pub fn process_of(tid: Tid) -> Option<Pid> {
    status(tid, "Tgid:")?.parse().ok().map(Pid)
}

pub fn is_running(tid: Tid) -> bool {
    status(tid, "State:").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

pub fn name(tid: Tid) -> Option<String> {
    let bytes = fs::read(format!("/proc/{}/comm", tid.0)).ok()?;
    Some(String::from_utf8_lossy(bytes.strip_suffix(b"\n")?).into_owned())
}
