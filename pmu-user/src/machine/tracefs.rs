//! The kernel's tracepoints, as tracefs lists them.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::{Machine, sysfs};
use crate::error::{During, Refusal, Result};

impl Machine {
    /// The folder where tracefs is mounted.
    pub fn tracefs(&self) -> Result<PathBuf, Refusal> {
        let refuse = |rule: &str, fix: &str| Err(Refusal::new("tracepoints", rule, fix));
        let places = ["kernel/tracing", "kernel/debug/tracing"].map(|dir| self.sysfs.join(dir));
        let answers = places.clone().map(|dir| dir.join("events").read_dir());
        if let Some((dir, _)) = places
            .iter()
            .zip(&answers)
            .find(|(_, answer)| answer.is_ok())
        {
            return Ok(dir.clone());
        }
        match &answers[0] {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                refuse("this user may not read tracefs", OPEN_TRACEFS)
            }
            _ => refuse(
                "tracefs is not mounted",
                "sudo mount -t tracefs nodev /sys/kernel/tracing",
            ),
        }
    }

    /// The system and name of each tracepoint that both tests accept, sorted.
    pub fn tracepoints(
        &self,
        system_matches: impl Fn(&str) -> bool,
        name_matches: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, String)>, Refusal> {
        let events = self.tracefs()?.join("events");
        let mut found = Vec::new();
        for system in sysfs::names(&events).iter().filter(|s| system_matches(s)) {
            let dir = events.join(system);
            let names = sysfs::names(&dir).into_iter();
            let names =
                names.filter(|name| name_matches(name) && dir.join(name).join("id").exists());
            found.extend(names.map(|name| (system.clone(), name)));
        }
        Ok(found)
    }

    /// The number that opens the tracepoint `system:name`.
    pub fn tracepoint_id(&self, system: &str, name: &str) -> Result<u64> {
        let id = self.tracepoint_file(system, name, "id")?.trim().parse();
        id.map_err(std::io::Error::other)
            .during(format_args!("read the id of {system}:{name}"))
    }

    /// The text of the tracefs `format` file of the tracepoint `system:name`.
    pub fn tracepoint_format(&self, system: &str, name: &str) -> Result<String> {
        self.tracepoint_file(system, name, "format")
    }

    fn tracepoint_file(&self, system: &str, name: &str, file: &str) -> Result<String> {
        let path = self
            .tracefs()?
            .join(format!("events/{system}/{name}/{file}"));
        match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                let rule = format!("this user may not read {}", path.display());
                Err(Refusal::new(format!("{system}:{name}"), rule, OPEN_TRACEFS).into())
            }
            text => text.during(format_args!("read {}", path.display())),
        }
    }
}

const OPEN_TRACEFS: &str =
    "run as root, or: sudo mount -o remount,mode=750,gid=$(id -g) /sys/kernel/tracing";
