//! Opens the file that `-i` names: a recording, or an archive that holds one.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rustix::pipe::{SpliceFlags, tee};

use crate::error::Refusal;
use crate::record::Stored;
use crate::symbols::Archive;
use crate::sys::seekable;

/// A recording of which nothing has been read.
pub struct InputFile {
    /// For messages.
    pub name: String,
    pub file: File,
    pub stored: Stored,
}

impl InputFile {
    pub fn open(path: &Path, symfs: Option<&Path>) -> Result<Self> {
        if let Some(folder) = symfs.filter(|folder| !folder.is_dir()) {
            let rule = format!("{} is not a folder", folder.display());
            let fix = "name the one that holds the recorded machine's files under their paths";
            return Err(Refusal::new("--symfs", rule, fix).into());
        }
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
        let (file, mut stored) =
            open_recording(file).with_context(|| format!("cannot read {name}"))?;
        stored.symfs = symfs.map(Path::to_owned);
        Ok(Self { name, file, stored })
    }

    /// Lets it be read more than once: what comes from a pipe goes to a temporary file.
    pub fn make_seekable(&mut self) -> Result<()> {
        let copy = self.file.try_clone().and_then(|file| seekable(file, &[]));
        self.file = copy.with_context(|| format!("cannot read {}", self.name))?;
        Ok(())
    }
}

/// The recording that `file` is or holds.
fn open_recording(mut file: File) -> io::Result<(File, Stored)> {
    let (status, mut stored) = (file.metadata()?, Stored::default());
    let (mut start, is_pipe) = ([0; 262], status.file_type().is_fifo());
    if is_pipe {
        // This leaves the bytes in the pipe.
        let (mut copy, writer) = io::pipe()?;
        let len = tee(&file, writer, start.len(), SpliceFlags::empty())?;
        copy.read_exact(&mut start[..len])?;
    } else if status.is_file() {
        _ = file.read_at(&mut start, 0)?;
        stored.written = status.modified().ok();
    }
    if !start.ends_with(b"ustar") {
        return Ok((file, stored));
    }
    if is_pipe {
        file = seekable(file, &[])?;
    }
    let archive = stored.archive.insert(Arc::new(file));
    Ok((Archive::new(Arc::clone(archive))?.recording()?, stored))
}
