//! Where `record` puts its records: in one file, in one file after another, or in memory.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};

use super::output::Output;
use super::rotation::{RotationArgs, Series, Trigger, Window};
use super::stderr::notice;
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::perfdata::{FlightRecorder, Prologue, WriteOptions, Writer};
use crate::record::{Header, Record, Summary};

/// A file that is finished.
pub struct Written {
    pub path: PathBuf,
    pub bytes: u64,
    pub summary: Summary,
}

pub struct Recording {
    files: Files,
    destination: Destination,
    trigger: Option<Trigger>,
    stamps_last_file: bool,
    /// When the last file was finished, or the run began.
    since: Instant,
}

enum Destination {
    /// With what the next file will open with, if there can be one.
    File(OpenFile, Option<Prologue>),
    /// With the output that is written at the end.
    Memory(FlightRecorder, (Output, File)),
}

/// A file that is being written, at the path that `-o` gave.
struct OpenFile {
    writer: Writer,
    path: PathBuf,
    summary: Summary,
    /// Unless it is a pipe or a device. It keeps other recorders away until it has its final name.
    held: Option<File>,
}

/// How files are made.
struct Files {
    path: PathBuf,
    header: Header,
    options: WriteOptions,
    series: Series,
}

impl Recording {
    /// `output` was created for `path`.
    pub fn new(
        path: &Path,
        output: (Output, File),
        header: &Header,
        options: WriteOptions,
        rotation: &RotationArgs,
        window: Option<Window>,
    ) -> Result<Self> {
        let files = Files {
            path: path.to_owned(),
            header: header.clone(),
            options,
            series: rotation.series(path),
        };
        Ok(Self {
            destination: match window {
                Some(window) => {
                    Destination::Memory(FlightRecorder::new(header, window.bytes(header)), output)
                }
                None => Destination::File(
                    files.open(output)?,
                    rotation.switch_output.map(|_| Prologue::default()),
                ),
            },
            files,
            trigger: rotation.switch_output.or(window.map(|_| Trigger::Request)),
            stamps_last_file: rotation.stamps_last_file(),
            since: Instant::now(),
        })
    }

    #[inline]
    pub fn write(&mut self, record: &Record) -> Result<()> {
        match &mut self.destination {
            Destination::File(file, prologue) => {
                prologue
                    .iter_mut()
                    .for_each(|prologue| prologue.observe(record));
                file.summary.add(record);
                Ok(file.writer.write(record)?)
            }
            Destination::Memory(flight, _) => Ok(flight.write(record)?),
        }
    }

    /// Sends the records so far on their way, and gives the size of the file or the window.
    pub fn end_round(&mut self) -> Result<u64> {
        Ok(match &mut self.destination {
            Destination::File(file, _) => file.writer.end_round().map(|()| file.writer.bytes())?,
            Destination::Memory(flight, _) => flight.bytes(),
        })
    }

    /// Whether it is time for [`Self::snapshot`], given whether somebody `asked` for one.
    pub fn wants_snapshot(&self, asked: bool) -> bool {
        match (self.trigger, &self.destination) {
            (Some(_), _) if asked => true,
            (Some(Trigger::Time(time)), _) => self.since.elapsed() >= time,
            // The mappings alone may be larger than that.
            (Some(Trigger::Size(size)), Destination::File(file, _)) => {
                file.summary.samples > 0 && file.writer.bytes() >= size
            }
            _ => false,
        }
    }

    /// Finishes a file with the records since the last one. A flight recorder that cannot, says
    /// so and goes on: the next snapshot may find room.
    pub fn snapshot(&mut self) -> Result<Option<Written>> {
        self.since = Instant::now();
        let files = &mut self.files;
        match &mut self.destination {
            Destination::File(file, prologue) => {
                let written = files.finish(file, true)?;
                *file = files.open(Output::create_even_if_taken(&files.path)?)?;
                let mut records = prologue.iter().flat_map(Prologue::records);
                records.try_for_each(|record| file.writer.write(&record))?;
                Ok(Some(written))
            }
            Destination::Memory(flight, _) => {
                let tell = |error: &_| notice(format_args!("the snapshot has failed: {error:#}"));
                Ok(files.drain_to_series(flight).inspect_err(tell).ok())
            }
        }
    }

    /// Finishes the last file.
    pub fn finish(mut self) -> Result<Written> {
        match self.destination {
            Destination::File(mut file, _) => self.files.finish(&mut file, self.stamps_last_file),
            Destination::Memory(mut flight, _) if self.stamps_last_file => {
                self.files.drain_to_series(&mut flight)
            }
            Destination::Memory(mut flight, output) => self.files.drain(&mut flight, output),
        }
    }
}

impl Files {
    fn open(&self, (output, file): (Output, File)) -> Result<OpenFile> {
        Ok(OpenFile {
            held: output.is_new_file().then(|| file.try_clone()).transpose()?,
            writer: Writer::new(file, &self.header, self.options)?,
            path: output.commit_keeping_old()?,
            summary: Summary::default(),
        })
    }

    fn finish(&mut self, file: &mut OpenFile, is_stamped: bool) -> Result<Written> {
        let (bytes, mut path) = (file.writer.finish()?, file.path.clone());
        if let Some(held) = &file.held
            && held.metadata()?.nlink() == 0
        {
            path = self.recover(held, &path)?;
        } else if file.held.as_ref().is_some_and(|held| !is_at(held, &path)) {
            let cause = "another program renamed it while it was recorded, and it keeps that name";
            notice(Diagnostic::new(DiagnosticKind::File, cause).about(path.display().to_string()));
        } else if is_stamped {
            path = self.series.next_name();
            let cannot = || {
                format!(
                    "cannot rename {} to {}",
                    file.path.display(),
                    path.display()
                )
            };
            fs::rename(&file.path, &path).with_context(cannot)?;
            self.series.add(&path);
        }
        Ok(Written {
            path,
            bytes,
            summary: file.summary,
        })
    }

    /// perf and other programs heed no lock. Copies a file that one of them has removed from `path`.
    fn recover(&mut self, file: &File, path: &Path) -> Result<PathBuf> {
        let (output, mut copy) = Output::create(&self.series.next_name())?;
        let mut original = File::open(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        io::copy(&mut original, &mut copy)?;
        let copy = output.commit_keeping_old()?;
        let cause = format!(
            "another program removed it while it was recorded, so it is copied to {}",
            copy.display()
        );
        notice(Diagnostic::new(DiagnosticKind::File, cause).about(path.display().to_string()));
        self.series.add(&copy);
        Ok(copy)
    }

    /// The file gets its name only once it is whole.
    fn drain(
        &self,
        flight: &mut FlightRecorder,
        (output, file): (Output, File),
    ) -> Result<Written> {
        let mut writer = Writer::new(file, &self.header, self.options)?;
        Ok(Written {
            summary: flight.drain(&mut writer)?,
            bytes: writer.finish()?,
            path: output.commit_keeping_old()?,
        })
    }

    fn drain_to_series(&mut self, flight: &mut FlightRecorder) -> Result<Written> {
        let written = self.drain(flight, Output::create(&self.series.next_name())?)?;
        self.series.add(&written.path);
        Ok(written)
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    let identity = |status: fs::Metadata| (status.dev(), status.ino());
    file.metadata().map(identity).ok() == path.symlink_metadata().map(identity).ok()
}
