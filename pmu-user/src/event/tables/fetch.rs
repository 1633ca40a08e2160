//! Downloads a processor's tables, and swaps them into the cache once all of them load.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::Deserialize;

use super::mapfile::{self, Content, Listed};
use super::read::MAX_TABLE_BYTES;
use super::{Tables, arm, locate};
use crate::error::{During, Refusal, Result};
use crate::machine::{CpuId, Machine, Vendor};
use crate::sys::http_agent;

const INTEL: &str = "https://raw.githubusercontent.com/intel/perfmon/main";
const AMD: &str =
    "https://raw.githubusercontent.com/torvalds/linux/master/tools/perf/pmu-events/arch";
const ARM: &str = "https://raw.githubusercontent.com/ARM-software/data/master";

/// A server cannot list a folder, so these are the files that any AMD generation has had.
const AMD_FILES: &str = "branch branch-prediction cache core data-fabric decode execution \
    floating-point inst-cache l2-cache l3-cache load-store memory memory-controller other \
    pipeline recommended";

/// How far a download is.
pub struct Progress<'a> {
    pub file: &'a str,
    pub done: usize,
    pub total: usize,
}

/// A download of one machine's tables.
pub struct Fetch<'a> {
    pub machine: &'a Machine,
    /// A mirror of the vendor's repository.
    pub from: Option<&'a str>,
    /// Replaces the user's cache.
    pub dir: Option<&'a Path>,
}

/// A file of the vendor's repository.
struct Wanted {
    path: String,
    required: bool,
}

/// A repository, and the folder that its files go to.
struct Source<'a> {
    agent: ureq::Agent,
    url: &'a str,
    staging: &'a Path,
}

impl Fetch<'_> {
    /// Returns where the tables are, and how many events they have. A failure changes nothing.
    pub fn run(&self, mut report: impl FnMut(Progress<'_>)) -> Result<(PathBuf, usize)> {
        let cpu_id = self.machine.cpu_id;
        let refuse = |rule: &str, fix: &str| Refusal::new("the event tables", rule, fix);
        let vendor_url = match cpu_id {
            CpuId::X86 {
                vendor: Vendor::Intel,
                ..
            } => INTEL,
            CpuId::X86 {
                vendor: Vendor::Amd,
                ..
            } => AMD,
            CpuId::Arm { .. } => ARM,
            CpuId::Unknown => {
                return Err(refuse("this processor is not known", "name one with --cpuid").into());
            }
        };
        let url = self.from.unwrap_or(vendor_url).trim().trim_end_matches('/');
        let dir = self.dir.map(Path::to_owned).or_else(locate::cache);
        let dir =
            dir.ok_or_else(|| refuse("this user has no home for them", "give --events-dir"))?;
        let staging = fs::create_dir_all(&dir).and_then(|()| tempfile::tempdir_in(&dir));
        let staging = staging.during(format_args!("write to {}", dir.display()))?;
        let fresh = staging.path().join("tables");
        let source = Source {
            agent: http_agent(),
            url,
            staging: &fresh,
        };

        let wanted = match cpu_id {
            CpuId::Arm { .. } => source.arm_files(self.machine)?,
            _ => source.x86_files(cpu_id)?,
        };
        for (done, file) in wanted.iter().enumerate() {
            report(Progress {
                file: &file.path,
                done,
                total: wanted.len(),
            });
            if source.save(&file.path)?.is_none() && file.required {
                return source.lacks(&file.path);
            }
        }
        let events = Tables::new(self.machine, Some(&fresh))
            .all(true)
            .map(|all| all.len());
        let events = events.map_err(|refusal| {
            let table = refusal.subject.replace(&*fresh.to_string_lossy(), url);
            io::Error::other(format!("{table}: {}", refusal.rule))
        });
        let events = events.during("use the download")?;
        if events == 0 {
            let rule = format!("{url} has none for {cpu_id}");
            return Err(refuse(
                &rule,
                "check --cpuid and --from, or give events by their codes",
            )
            .into());
        }

        // After an exchange the old tables are in the staging folder, and go with it.
        let place = dir.join(cpu_id.to_string());
        let how = if place.exists() {
            RenameFlags::EXCHANGE
        } else {
            RenameFlags::empty()
        };
        renameat_with(CWD, &fresh, CWD, &place, how)
            .during(format_args!("replace {}", place.display()))?;
        Ok((place, events))
    }
}

impl Source<'_> {
    fn x86_files(&self, cpu_id: CpuId) -> Result<Vec<Wanted>> {
        let (folder, text) = match self.save("mapfile.csv")? {
            Some(text) => ("", text),
            None => (
                "x86/",
                self.save("x86/mapfile.csv")?
                    .map_or_else(|| self.lacks("mapfile.csv"), Ok)?,
            ),
        };
        let listed = mapfile::listed(&text, cpu_id).map_err(io::Error::other);
        let mut wanted = Vec::new();
        let mut want = |path: String, required| {
            wanted.push(Wanted {
                path: format!("{folder}{path}"),
                required,
            })
        };
        for entry in listed.during(format_args!("use {}/{folder}mapfile.csv", self.url))? {
            match entry {
                Listed::File(path, content) => want(path, content <= Content::Uncore),
                Listed::Folder(name) => AMD_FILES
                    .split(' ')
                    .for_each(|file| want(format!("{name}/{file}.json"), false)),
            }
        }
        Ok(wanted)
    }

    fn arm_files(&self, machine: &Machine) -> Result<Vec<Wanted>> {
        #[derive(Deserialize)]
        struct Cores {
            cpus: Vec<arm::Core>,
        }
        let text = self
            .save("cpus.json")?
            .map_or_else(|| self.lacks("cpus.json"), Ok)?;
        let cores: Cores =
            serde_json::from_str(&text).during(format_args!("use {}/cpus.json", self.url))?;
        let ids = machine.core_pmus().map(|pmu| machine.cpu_id_of(pmu));
        let ids: Vec<_> = ids.chain([machine.cpu_id]).collect();
        let is_here = |core: &&arm::Core| {
            ids.iter()
                .any(|id| matches!(id, CpuId::Arm { midr } if core.is(*midr)))
        };
        let file = |core: &arm::Core| Wanted {
            path: format!(
                "pmu/{}.json",
                core.name.to_ascii_lowercase().replace([' ', '/'], "-")
            ),
            required: true,
        };
        Ok(cores.cpus.iter().filter(is_here).map(file).collect())
    }

    /// Downloads a file into the staging folder. `None` if the server does not have it.
    fn save(&self, path: &str) -> Result<Option<String>> {
        let url = format!("{}/{path}", self.url);
        let read = |mut response: ureq::http::Response<ureq::Body>| {
            response
                .body_mut()
                .with_config()
                .limit(MAX_TABLE_BYTES)
                .read_to_string()
        };
        let text = match self.agent.get(&url).call().and_then(read) {
            Err(ureq::Error::StatusCode(404)) => return Ok(None),
            text => text
                .map_err(ureq::Error::into_io)
                .during(format_args!("download {url}"))?,
        };
        let file = self.staging.join(path);
        let written = fs::create_dir_all(file.parent().unwrap_or(self.staging))
            .and_then(|()| fs::write(&file, &text));
        written.during(format_args!("write {}", file.display()))?;
        Ok(Some(text))
    }

    fn lacks<T>(&self, path: &str) -> Result<T> {
        Err(io::Error::other("the server does not have it"))
            .during(format_args!("download {}/{path}", self.url))
    }
}
