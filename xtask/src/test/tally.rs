//! Counting what passed and what failed.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use anyhow::{Result, ensure};

/// How a test says that it passed with less than it should: `NAME: KIND: why`.
const CONCESSIONS: [&str; 3] = ["left out", "skipped", "retried"];

/// The results so far.
#[derive(Default)]
pub struct Tally(Mutex<Results>);

#[derive(Default)]
struct Results {
    passed: u64,
    failures: Vec<String>,
    /// Each with its kind.
    concessions: Vec<(&'static str, String)>,
}

impl Tally {
    fn results(&self) -> MutexGuard<'_, Results> {
        self.0.lock().expect("no panic under the lock")
    }

    /// Runs a stage. An error counts as one failure.
    pub fn stage(&self, name: &str, run: impl FnOnce() -> Result<()>) {
        println!("== {name}");
        let start = Instant::now();
        if let Err(error) = run() {
            println!("error: {error:#}");
            self.results().failures.push(name.to_owned());
        }
        println!("== {name}: {} s", start.elapsed().as_secs());
    }

    /// Runs a stage that counts as one test.
    pub fn check(&self, name: &str, run: impl FnOnce() -> Result<()>) {
        self.stage(name, || run().map(|()| self.pass()));
    }

    /// Counts one success.
    pub fn pass(&self) {
        self.results().passed += 1;
    }

    /// Counts the tests whose output `run` writes. It gives whether the program succeeded.
    pub fn tests(
        &self,
        place: &str,
        run: impl FnOnce(&mut Output<'_>) -> Result<bool>,
    ) -> Result<()> {
        let mut output = Output {
            tally: self,
            place,
            line: Vec::new(),
            any_failed: false,
        };
        let succeeded = run(&mut output)?;
        ensure!(
            succeeded || output.any_failed,
            "a test program failed ({place})"
        );
        Ok(())
    }

    /// Prints the verdict.
    pub fn finish(self) -> ExitCode {
        let Results {
            passed,
            failures,
            concessions,
        } = &*self.results();
        let counts = CONCESSIONS.map(|kind| {
            let lines = concessions.iter().filter(|(its_kind, _)| *its_kind == kind);
            let printed = lines.inspect(|(_, line)| println!("{line}")).count();
            format!("{printed} {kind}")
        });
        println!("{}", counts.join(", "));
        for failure in failures {
            println!("FAILED: {failure}");
        }
        println!("{passed} passed, {} failed", failures.len());
        ExitCode::from(u8::from(!failures.is_empty() || *passed == 0))
    }
}

/// Prints a test program's output line by line, marked with where it ran, and counts its verdicts.
pub struct Output<'a> {
    tally: &'a Tally,
    place: &'a str,
    line: Vec<u8>,
    any_failed: bool,
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                self.count(String::from_utf8_lossy(&line).trim_end());
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output<'_> {
    fn count(&mut self, line: &str) {
        println!("[{}] {line}", self.place);
        let is_said = |kind: &&str| line.contains(&format!(": {kind}: "));
        if let Some(kind) = CONCESSIONS.into_iter().find(is_said) {
            let line = format!("[{}] {line}", self.place);
            self.tally.results().concessions.push((kind, line));
        }
        match line
            .strip_prefix("test ")
            .and_then(|rest| rest.split_once(" ... "))
        {
            Some((_, verdict)) if verdict.starts_with("ok") => self.tally.pass(),
            Some((name, verdict)) if verdict.starts_with("FAILED") => {
                self.any_failed = true;
                self.tally
                    .results()
                    .failures
                    .push(format!("{name} ({})", self.place));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Verdicts and retries count however the output is cut, and a crash without one is an error.
    #[test]
    fn verdicts_and_crashes_count() {
        let tally = Tally::default();
        let counted = tally.tests("here", |output| {
            output.write_all(b"test a ... o")?;
            output.write_all(b"k\ntest b ... FAILED (1s)\ntest result: FAILED. 1 passed\n")?;
            output.write_all(b"a: retried: 3 is not 2\n")?;
            Ok(false)
        });
        assert!(counted.is_ok());
        assert_eq!(tally.results().passed, 1);
        assert_eq!(tally.results().failures, ["b (here)"]);
        let retry = ("retried", "[here] a: retried: 3 is not 2".to_owned());
        assert_eq!(tally.results().concessions, [retry]);
        assert!(tally.tests("here", |_| Ok(false)).is_err());
    }
}
