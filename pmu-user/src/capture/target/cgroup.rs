//! Finding a cgroup and its members.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::error::{Refusal, Result};
use crate::record::Tid;

/// Where the perf_event controller is mounted: cgroup v1, the hybrid layout, then v2.
const ROOTS: [&str; 3] = [
    "/sys/fs/cgroup/perf_event",
    "/sys/fs/cgroup/unified",
    "/sys/fs/cgroup",
];

/// An open cgroup folder.
#[derive(Debug)]
pub struct Cgroup {
    pub folder: File,
    path: PathBuf,
}

impl Cgroup {
    /// `name` is relative to the cgroup mount, or a whole path.
    pub fn open(name: &Path) -> Result<Self> {
        let relative = name.strip_prefix("/").unwrap_or(name);
        let whole = name.is_absolute().then(|| name.to_owned());
        let candidates = ROOTS
            .iter()
            .map(|root| Path::new(root).join(relative))
            .chain(whole);
        let mut groups = candidates.filter(|path| path.join("cgroup.procs").exists());
        let found = groups.find_map(|path| {
            Some(Self {
                folder: File::open(&path).ok()?,
                path,
            })
        });
        found.ok_or_else(|| {
            let fix =
                "name a folder under /sys/fs/cgroup; `cat /proc/PID/cgroup` shows a process's";
            Refusal::new(
                format!("cgroup {}", name.display()),
                "there is no such cgroup",
                fix,
            )
            .into()
        })
    }

    /// The threads in it and below it. A threaded cgroup cannot list processes.
    pub fn threads(&self) -> Vec<Tid> {
        let is_version_1 = self.path.join("tasks").is_file();
        let pattern = format!(
            "{}/**/{}",
            glob::Pattern::escape(&self.path.to_string_lossy()),
            if is_version_1 {
                "tasks"
            } else {
                "cgroup.threads"
            }
        );
        let files = glob::glob(&pattern).into_iter().flatten().flatten();
        let lists: Vec<String> = files
            .filter_map(|file| std::fs::read_to_string(file).ok())
            .collect();
        lists
            .iter()
            .flat_map(|list| list.lines())
            .filter_map(|line| line.parse().ok().map(Tid))
            .collect()
    }
}
