//! `-o FILE`: creates an output without following a link to it or losing a recording.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempPath;

use crate::perfdata::MAGIC;
use crate::sys::Invoker;

/// The folders whose links the system makes, such as `/dev/stdout` and a shell's `/dev/fd/63`.
const SYSTEM_LINK_FOLDERS: [&str; 3] = ["/dev", "/dev/fd", "/proc/self/fd"];

/// An output that has been opened. Until it is committed, what is at its path is untouched.
pub struct Output {
    path: PathBuf,
    /// Where a regular file waits for its name. Dropping it removes the file.
    draft: Option<TempPath>,
}

impl Output {
    /// Opens `path` for writing; `-` is standard output. A device or a FIFO is used as it is.
    /// Anything else becomes a new file that only its owner can read: under sudo, the invoker.
    pub fn create(path: &Path) -> Result<(Self, File)> {
        let (file, draft) =
            open(path).with_context(|| format!("cannot create {}", path.display()))?;
        let path = path.to_owned();
        Ok((Self { path, draft }, file))
    }

    pub fn is_stdout(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    /// Puts the file at its path, in place of what was there. Only a recording is kept as `.old`.
    /// The file can still be written afterwards.
    pub fn commit(self) -> Result<()> {
        let keep = self.draft.is_some() && is_recording(&self.path);
        self.put_in_place(keep)
    }

    /// Like [`commit`](Self::commit), but keeps any earlier file that is not empty as `.old`.
    pub fn commit_keeping_old(self) -> Result<()> {
        let earlier = fs::symlink_metadata(&self.path);
        self.put_in_place(earlier.is_ok_and(|earlier| earlier.is_file() && earlier.len() > 0))
    }

    fn put_in_place(self, keep_old: bool) -> Result<()> {
        let Some(draft) = self.draft else {
            return Ok(());
        };
        let name = self.path.display();
        if keep_old {
            fs::rename(&self.path, self.path.with_added_extension("old"))
                .with_context(|| format!("cannot keep {name} as {name}.old"))?;
        } else if self.path.is_symlink() {
            super::stderr::notice(format_args!(
                "{name} was a symbolic link: it is replaced, not followed"
            ));
        }
        let renamed = draft.persist(&self.path).map_err(|failure| failure.error);
        renamed.with_context(|| format!("cannot create {name}"))
    }
}

fn open(path: &Path) -> io::Result<(File, Option<TempPath>)> {
    if path.as_os_str() == "-" {
        return Ok((io::stdout().as_fd().try_clone_to_owned()?.into(), None));
    }
    let folder = path.parent().unwrap_or(path);
    let mut in_place = OpenOptions::new();
    in_place.write(true);
    match fs::symlink_metadata(path).map(|found| found.file_type()) {
        Ok(found) if found.is_symlink() && SYSTEM_LINK_FOLDERS.map(Path::new).contains(&folder) => {
            return Ok((in_place.append(true).open(path)?, None));
        }
        Ok(found) if !found.is_file() && !found.is_symlink() => {
            let file = in_place.custom_flags(libc::O_NOFOLLOW).open(path)?;
            // It may have been swapped for a hard link since we looked.
            if !file.metadata()?.is_file() {
                return Ok((file, None));
            }
        }
        // Renaming over it would work, but its owner has said that it is to stay.
        Ok(found) if found.is_file() && is_protected(path) => {
            return Err(io::Error::other("it exists, and is read-only"));
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let mut new = OpenOptions::new();
    new.write(true).create_new(true).mode(0o600);
    let draft = tempfile::Builder::new()
        .prefix(".pmu-")
        .make_in(folder, |path| new.open(path))
        .map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => io::Error::other("its folder may not be written to"),
            _ => error,
        })?;
    if let Some(user) = Invoker::through_sudo()
        && let Err(error) = fchown(&draft, Some(user.uid), Some(user.gid))
    {
        super::stderr::notice(format_args!("{} stays root's: {error}", path.display()));
    }
    let (file, draft) = draft.into_parts();
    Ok((file, Some(draft)))
}

fn is_protected(path: &Path) -> bool {
    let read_only = fs::metadata(path).is_ok_and(|file| file.permissions().readonly());
    read_only && !rustix::process::geteuid().is_root()
}

fn is_recording(path: &Path) -> bool {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path);
    let mut start = [0; MAGIC.len()];
    file.and_then(|file| file.read_exact_at(&mut start, 0))
        .is_ok()
        && start == MAGIC
}
