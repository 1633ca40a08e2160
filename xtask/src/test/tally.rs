//! Counting what passed and what failed.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use anyhow::{Result, ensure};

/// The results so far.
#[derive(Default)]
pub struct Tally(Mutex<Results>);

#[derive(Default)]
struct Results {
    passed: u64,
    failures: Vec<String>,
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
        let Results { passed, failures } = &*self.results();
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

    /// Verdicts count however the output is cut, and a crash without one is an error.
    #[test]
    fn verdicts_and_crashes_count() {
        let tally = Tally::default();
        let counted = tally.tests("here", |output| {
            output.write_all(b"test a ... o")?;
            output.write_all(b"k\ntest b ... FAILED (1s)\ntest result: FAILED. 1 passed\n")?;
            Ok(false)
        });
        assert!(counted.is_ok());
        assert_eq!(tally.results().passed, 1);
        assert_eq!(tally.results().failures, ["b (here)"]);
        assert!(tally.tests("here", |_| Ok(false)).is_err());
    }
}
