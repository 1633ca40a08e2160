//! The `/tmp/perf-PID.map` files in which JIT compilers name their code.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::files::FileId;
use super::ranges::Ranges;
use super::table::Symbol;
use crate::machine::build_id::open_regular;
use crate::machine::procfs;
use crate::record::{Pid, Tid};

/// A longer line ends the file.
const LONGEST_LINE: u64 = 1 << 20;
/// How often a live map is checked for new lines while it has the names that are asked for.
const REFRESH: Duration = Duration::from_millis(50);

/// Where a process's map is or will be.
pub struct MapFile {
    path: PathBuf,
    /// A container's `/tmp`, which stays readable through this after the container is gone.
    folder: Option<File>,
}

impl MapFile {
    pub fn at(path: PathBuf) -> Self {
        Self { path, folder: None }
    }

    /// The map of a process that shares our `/tmp` and our process ids.
    pub fn usual(pid: Pid) -> Self {
        Self::at(format!("/tmp/perf-{}.map", pid.0).into())
    }

    /// The map of a running process that has its own `/tmp` or its own process ids.
    pub fn contained(pid: Pid) -> Option<Self> {
        let inner = procfs::inner_pid(pid).unwrap_or(pid);
        let theirs = procfs::as_seen_by(Tid(pid.0), Path::new("/tmp"));
        let folder = File::options()
            .read(true)
            .custom_flags(libc::O_PATH | libc::O_DIRECTORY)
            .open(theirs)
            .ok()?;
        if FileId::at(Path::new("/tmp")).is_some_and(|ours| {
            folder
                .metadata()
                .is_ok_and(|theirs| ours.same_file(FileId::new(&theirs)))
        }) {
            return (inner != pid).then(|| Self::usual(inner));
        }
        Some(Self {
            path: format!("/proc/self/fd/{}/perf-{}.map", folder.as_raw_fd(), inner.0).into(),
            folder: Some(folder),
        })
    }

    pub fn open(&self) -> Option<File> {
        // A container's link would be followed in our file system, not in its own.
        if self.folder.is_some() && self.path.is_symlink() {
            return None;
        }
        open_regular(&self.path).ok()
    }
}

/// The names in a map. Code is replaced in place, so a later line hides an earlier one.
pub struct PerfMap {
    file: MapFile,
    growing: bool,
    read_to: u64,
    checked: Option<Instant>,
    symbols: Ranges<(Arc<str>, u64)>,
}

impl PerfMap {
    pub fn new(file: MapFile, growing: bool) -> Self {
        Self {
            file,
            growing,
            read_to: 0,
            checked: None,
            symbols: Ranges::default(),
        }
    }

    pub fn find(&mut self, address: u64) -> Option<Symbol<'_>> {
        let stale = |checked: Instant| {
            let patience = if self.symbols.get(address).is_some() {
                REFRESH
            } else {
                REFRESH / 50
            };
            self.growing && checked.elapsed() > patience
        };
        if self.checked.is_none_or(stale) {
            self.checked = Some(Instant::now());
            self.read_more();
        }
        let (name, start) = self.symbols.get(address)?;
        Some(Symbol {
            name,
            start: *start,
        })
    }

    fn read_more(&mut self) -> Option<()> {
        let mut file = self.file.open()?;
        if file.metadata().ok()?.len() < self.read_to {
            (self.read_to, self.symbols) = (0, Ranges::default());
        }
        file.seek(SeekFrom::Start(self.read_to)).ok()?;
        let (mut file, mut line) = (BufReader::new(file), Vec::new());
        loop {
            line.clear();
            (&mut file)
                .take(LONGEST_LINE)
                .read_until(b'\n', &mut line)
                .ok()?;
            let whole = line.ends_with(b"\n");
            // A growing file's last line may be half written.
            if whole || !self.growing {
                self.add(&String::from_utf8_lossy(&line));
            }
            if !whole {
                return Some(());
            }
            self.read_to += line.len() as u64;
        }
    }

    /// Takes in `START SIZE NAME`.
    fn add(&mut self, line: &str) -> Option<()> {
        fn number(text: &str) -> Option<(u64, &str)> {
            let (word, rest) = text.trim_start().split_once(char::is_whitespace)?;
            let digits = word.trim_start_matches("0x").trim_start_matches("0X");
            Some((u64::from_str_radix(digits, 16).ok()?, rest))
        }
        let (start, rest) = number(line.trim_start_matches('\u{feff}'))?;
        let (size, name) = number(rest)?;
        self.symbols.insert(
            start..start.saturating_add(size),
            (name.trim().into(), start),
        );
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Maps are read as runtimes write them, and recompiled code takes its new name.
    #[test]
    fn later_lines_win() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(
            &file,
            "\u{feff}1000 100 old\r\nnonsense\n0x1000  0x10 JS:*new one\n2A00\t8 last",
        )
        .unwrap();
        let mut map = PerfMap::new(MapFile::at(file.path().into()), false);
        let names = [0x1008, 0x1010, 0x2a00, 0x2a08]
            .map(|address| Some(map.find(address)?.name.to_owned()));
        assert_eq!(
            names.each_ref().map(Option::as_deref),
            [Some("JS:*new one"), Some("old"), Some("last"), None]
        );
    }

    /// A line counts once it is whole, in a map that is still being written.
    #[test]
    fn a_growing_map_is_followed() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "1000 10 ha").unwrap();
        let mut map = PerfMap::new(MapFile::at(file.path().into()), true);
        assert_eq!(map.find(0x1000), None);
        fs::write(&file, "1000 10 half\n").unwrap();
        std::thread::sleep(REFRESH);
        assert_eq!(map.find(0x1000).unwrap().name, "half");
    }
}
