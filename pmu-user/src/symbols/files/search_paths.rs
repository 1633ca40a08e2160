//! Where binaries and their debug files are looked for.

use std::env;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::machine::build_id::open_regular;
use crate::machine::cache_folder;
use crate::record::{BuildId, Pid};
use crate::symbols::elf::DebugLink;
use crate::sys::Invoker;

/// The folders that hold copies and debug files.
pub struct SearchPaths {
    cache: Option<PathBuf>,
    perf_cache: Option<PathBuf>,
    debug: Vec<PathBuf>,
}

impl SearchPaths {
    pub fn from_environment() -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        // What `sudo pmu record` keeps is for the user who then runs `pmu report`.
        let invoker = Invoker::through_sudo().and_then(|user| user.account);
        let home = invoker.map(|account| account.home).or_else(env::home_dir);
        let mut debug = vec![PathBuf::from("/usr/lib/debug")];
        debug.extend(variable("PMU_DEBUG_DIRS").iter().flat_map(env::split_paths));
        Self {
            cache: cache_folder(home),
            perf_cache: variable("PERF_BUILDID_DIR")
                .map(PathBuf::from)
                .or_else(|| Some(env::home_dir()?.join(".debug"))),
            debug,
        }
    }

    /// Where our copy of a binary belongs.
    pub fn kept_binary(&self, id: &BuildId) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.join("build-id").join(id.hex()))
    }

    /// Where our copy of a kernel's kallsyms belongs.
    pub fn kept_kallsyms(&self, id: &BuildId) -> Option<PathBuf> {
        Some(self.cache.as_ref()?.join("kallsyms").join(id.hex()))
    }

    /// Where our copy of a process's perf map belongs.
    pub fn kept_perf_map(&self, run: u64, pid: Pid) -> Option<PathBuf> {
        Some(
            self.cache
                .as_ref()?
                .join(format!("perf-maps/{run}-{}.map", pid.0)),
        )
    }

    /// A file in perf's cache: `elf`, `debug`, `vdso` or `kallsyms`.
    pub fn kept_by_perf(&self, id: &BuildId, name: &str) -> Option<PathBuf> {
        Some(self.perf_cache.as_ref()?.join(id.link()).join(name))
    }

    /// A copy of the binary with this id.
    pub fn copy_of(&self, id: &BuildId) -> Option<File> {
        [
            self.kept_binary(id),
            self.kept_by_perf(id, "elf"),
            self.kept_by_perf(id, "vdso"),
        ]
        .into_iter()
        .flatten()
        .chain(self.debug.iter().map(|folder| folder.join(id.link())))
        .find_map(|path| id.open(&path))
    }

    /// The debug file of the binary at `path`.
    pub fn debug_file(
        &self,
        path: &Path,
        id: Option<&[u8]>,
        link: Option<DebugLink>,
    ) -> Option<File> {
        let mut places = Vec::new();
        if let (Some(link), Some(folder)) = (&link, path.parent()) {
            let mirrors = self.debug.iter().map(|root| beneath(root, folder));
            let folders = [folder.to_owned(), folder.join(".debug")]
                .into_iter()
                .chain(mirrors);
            places.extend(
                folders
                    .map(|folder| folder.join(link.name))
                    .filter(|place| place != path),
            );
        }
        let Some(id) = id.map(|id| BuildId(id.to_vec())) else {
            let crc = link?.crc;
            let mut files = places.iter().filter_map(|place| open_regular(place).ok());
            return files.find(|file| crc_of(file) == Some(crc));
        };
        places.extend(
            self.debug
                .iter()
                .map(|folder| folder.join(id.link() + ".debug")),
        );
        places.extend(self.kept_by_perf(&id, "debug"));
        places.iter().find_map(|place| id.open(place))
    }
}

fn crc_of(file: &File) -> Option<u32> {
    let mut reader = flate2::CrcReader::new(file);
    io::copy(&mut reader, &mut io::sink()).ok()?;
    Some(reader.crc().sum())
}

/// An absolute path as seen from outside `root`.
fn beneath(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
