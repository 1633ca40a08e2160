//! Opens the file that `-i` names: a recording, or an archive that holds one.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::error::Refusal;
use crate::record::Stored;
use crate::symbols::open_recording;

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
        let copy = self.file.try_clone().and_then(crate::symbols::seekable);
        self.file = copy.with_context(|| format!("cannot read {}", self.name))?;
        Ok(())
    }
}
