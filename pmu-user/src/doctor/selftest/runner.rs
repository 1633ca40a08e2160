//! Runs this program again, as the self-test's subject.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

use crate::doctor::finding::Outcome;
use crate::machine::{CpuSet, on_cpus};

/// Why there is no number to judge.
#[derive(Debug)]
pub struct NoAnswer {
    pub status: Outcome,
    pub cause: String,
}

impl NoAnswer {
    pub fn wrong(cause: impl Into<String>) -> Self {
        Self {
            status: Outcome::Failed,
            cause: cause.into(),
        }
    }

    pub fn untested(cause: impl Into<String>) -> Self {
        Self {
            status: Outcome::Missing,
            cause: cause.into(),
        }
    }
}

pub trait Runner {
    /// The JSON objects that `pmu WORDS` prints. Among the words, `pmu` stands for the program too.
    fn pmu(&self, words: &str) -> Result<Vec<Value>, NoAnswer>;
}

/// The running program, started in `dir` and kept to `cpus`.
pub struct ThisProgram<'a> {
    pub dir: &'a Path,
    pub cpus: Option<&'a CpuSet>,
}

impl ThisProgram<'_> {
    fn output(&self, words: &str) -> io::Result<Output> {
        let program = std::env::current_exe()?;
        let argument = |word| {
            if word == "pmu" {
                program.as_os_str()
            } else {
                OsStr::new(word)
            }
        };
        let mut command = Command::new(&program);
        command
            .args(words.split(' ').map(argument))
            .current_dir(self.dir)
            .stdin(Stdio::null());
        match self.cpus {
            Some(cpus) => on_cpus(cpus, || command.output())?,
            None => command.output(),
        }
    }
}

impl Runner for ThisProgram<'_> {
    fn pmu(&self, words: &str) -> Result<Vec<Value>, NoAnswer> {
        let output = self.output(words);
        let output =
            output.map_err(|error| NoAnswer::untested(format!("pmu cannot be run: {error}")))?;
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        let messages = || Vec::from_iter(stderr.split_whitespace()).join(" ");
        match output.status.code() {
            Some(0) => {
                let lines = stdout.lines().chain(stderr.lines());
                Ok(lines
                    .filter_map(|line| serde_json::from_str(line).ok())
                    .collect())
            }
            // A refusal is no wrong answer, and it says what to do.
            Some(2) => Err(NoAnswer::untested(messages())),
            _ => Err(NoAnswer::wrong(messages())),
        }
    }
}
