//! A folder in which the C programs are built, recorded and read back.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use pmu_tests::{Ran, Run, perf, pmu, scratch, tool};
use serde_json::Value;
use tempfile::TempDir;

/// The page faults that each program takes in its function.
pub const PAGES: usize = 200;

/// Records each fault of the command that follows.
pub const FAULTS: &str = "record -e page-faults:u -c 1";

pub const NO_ID: &str = "-Wl,--build-id=none";

const SOURCES: &[(&str, &str)] = &[
    ("touch.h", include_str!("programs/touch.h")),
    ("app.c", include_str!("programs/app.c")),
    ("library.cpp", include_str!("programs/library.cpp")),
    ("client.c", include_str!("programs/client.c")),
    ("jit.c", include_str!("programs/jit.c")),
    ("rejit.c", include_str!("programs/rejit.c")),
    ("faults.go", include_str!("programs/faults.go")),
    ("storm.c", include_str!("programs/storm.c")),
    ("signal.c", include_str!("programs/signal.c")),
    ("sort.c", include_str!("programs/sort.c")),
];

/// It is also the home of what runs in it, so that no cache outlives the test.
pub struct Lab {
    folder: TempDir,
    /// The value of `PMU_CACHE_MB`.
    cache_size: &'static str,
}

impl Lab {
    pub fn new() -> Self {
        let lab = Self {
            folder: scratch(),
            cache_size: "",
        };
        for (name, text) in SOURCES {
            fs::write(lab.path(name), text).unwrap();
        }
        lab
    }

    /// One in which `record` keeps no copies.
    pub fn without_cache() -> Self {
        Self {
            cache_size: "0",
            ..Self::new()
        }
    }

    pub fn with_cache(self) -> Self {
        Self {
            cache_size: "",
            ..self
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn inside(&self, mut command: Command) -> Command {
        command
            .current_dir(&self.folder)
            .env("HOME", self.folder.path())
            .env("XDG_CACHE_HOME", self.path(".cache"))
            .env("PMU_CACHE_MB", self.cache_size)
            .env_remove("SUDO_UID");
        command
    }

    pub fn pmu(&self, words: &str) -> Command {
        self.inside(pmu(words))
    }

    pub fn perf(&self, words: &str) -> Command {
        self.inside(perf(words))
    }

    /// Runs a shell script that must succeed.
    pub fn sh(&self, script: &str) -> Ran {
        self.inside(tool("sh", "-ec")).arg(script).succeeds()
    }

    /// Builds `app`, whose faults are in `function`.
    pub fn build_app(&self, function: &str, flags: &str) {
        self.sh(&format!(
            "gcc -O2 -g -DNAME={function} {flags} -o app app.c"
        ));
    }

    pub fn script(&self, flags: &str) -> Ran {
        self.pmu("script --json").words(flags).succeeds()
    }
}

/// The samples in a function.
pub fn samples_in(lines: &Ran, function: &str) -> Vec<Value> {
    let mut samples = lines.records("sample");
    samples.retain(|sample| sample["symbol"] == function);
    samples
}

/// Each of the program's faults is in `function`. Its code may take a fault or two of its own.
#[track_caller]
pub fn assert_faults_in(lines: &Ran, function: &str) {
    let count = samples_in(lines, function).len();
    assert!(
        (PAGES..PAGES + 3).contains(&count),
        "{count} in {function}: {}",
        lines.stderr
    );
}
