//! `-i FILE`: the recording that `script`, `report` and `export` read.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};

use super::notice;
use crate::analysis::profile::SortKeys;
use crate::analysis::{Analyzer, Report, Wanted};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::perfdata::Reader;
use crate::record::{Header, Record};
use crate::symbols::Options;

/// A smaller file is read before a bar could be seen.
const LARGE_BYTES: u64 = 64 << 20;
const RECORDS_PER_UPDATE: u64 = 1 << 14;

#[derive(clap::Args)]
pub struct InputArgs {
    /// The recording to read, pmu's or perf's; `-` is standard input [default: perf.data]
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,
}

/// An open recording.
pub struct Input {
    name: String,
    reader: Reader,
    /// The size to show progress against.
    large: Option<u64>,
}

impl InputArgs {
    /// Without `-i`, a pipe is read only in want of a file: a script's input is often an idle pipe.
    fn path(&self) -> &Path {
        let usual = Path::new("perf.data");
        match &self.input {
            Some(path) => path,
            None if !is_piped() => usual,
            None if !usual.exists() => Path::new("-"),
            None => {
                notice("reading perf.data; `-i -` reads standard input");
                usual
            }
        }
    }

    /// Opens the recording and reads its header.
    pub fn open(&self) -> Result<Input> {
        let path = self.path();
        let (name, file) = if path.as_os_str() == "-" {
            let stdin = io::stdin().as_fd().try_clone_to_owned();
            ("standard input".to_owned(), stdin.map(File::from))
        } else {
            (path.display().to_string(), File::open(path))
        };
        let file = match file {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                bail!("{name} does not exist: make it with `pmu record`, or name another with -i")
            }
            file => file.with_context(|| format!("cannot open {name}"))?,
        };
        if file.is_terminal() {
            bail!("{name} is a terminal: pipe a recording into it, or name one with -i");
        }
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        Ok(Input {
            reader: Reader::new(file).with_context(|| format!("cannot read {name}"))?,
            name,
            large: (size >= LARGE_BYTES).then_some(size),
        })
    }
}

/// Whether standard input is a pipe that has data, or may get some.
fn is_piped() -> bool {
    let stdin = io::stdin();
    let is_pipe = fstat(&stdin).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_fifo());
    let mut wait = [PollFd::new(&stdin, PollFlags::IN)];
    let polled = poll(&mut wait, Some(&Timespec::default()));
    is_pipe && polled.is_ok() && wait[0].revents() != PollFlags::HUP
}

impl Input {
    pub fn header(&self) -> &Header {
        self.reader.header()
    }

    /// For a command that prints as it reads: a bar would be mixed into its lines on a terminal.
    pub fn without_progress(self) -> Self {
        Self {
            large: None,
            ..self
        }
    }

    /// Feeds every record to `take` in time order, then tells the user of any damage.
    pub fn for_each(&mut self, mut take: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        let style =
            ProgressStyle::with_template("reading {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
        let bar = self
            .large
            .map_or_else(ProgressBar::hidden, ProgressBar::new);
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        let cannot_read = || format!("cannot read {}", self.name);
        let mut records = 0;
        while let Some(record) = self.reader.next_record().with_context(cannot_read)? {
            take(record)?;
            records += 1;
            if records % RECORDS_PER_UPDATE == 0 {
                bar.set_position(self.reader.position());
            }
        }
        drop(bar);
        if let Some(damage) = self.reader.damage() {
            notice(format_args!(
                "read what is whole of {}: {damage}",
                self.name
            ));
        }
        Ok(())
    }

    /// Reads the whole recording into a report.
    pub fn analyze(&mut self, symbols: Options, keys: SortKeys, wanted: Wanted) -> Result<Report> {
        let mut analyzer = Analyzer::new(self.header(), symbols, keys, wanted);
        self.for_each(|record| {
            analyzer.add(record);
            Ok(())
        })?;
        let damage = self.reader.damage().map(|damage| {
            Diagnostic::new(
                DiagnosticKind::File,
                format!("the file is damaged: {damage}"),
            )
        });
        Ok(analyzer.finish(damage))
    }
}
