//! Finds a processor's tables in a folder.

use std::path::{Path, PathBuf};

use super::arm;
use super::mapfile::{self, Content, Listed};
use super::read::{broken, read_json, read_text};
use crate::error::Refusal;
use crate::machine::{CpuId, Machine};

/// The files of one processor, and what each holds.
pub type Files = Vec<(PathBuf, Content)>;

/// The user's cache of tables.
pub fn cache() -> Option<PathBuf> {
    Some(crate::machine::cache_folder(std::env::home_dir())?.join("events"))
}

/// The tables of `machine` in `dir`, which is in a vendor's layout or holds folders that are.
pub fn files(dir: &Path, machine: &Machine) -> Result<Files, Refusal> {
    let fetched = dir.join(machine.cpu_id.to_string());
    for root in [fetched, dir.to_owned()].into_iter().chain(children(dir)) {
        let files = match machine.cpu_id {
            CpuId::X86 { .. } => x86_files(&root, machine.cpu_id)?,
            CpuId::Arm { .. } => arm_files(&root, machine)?,
            CpuId::Unknown => break,
        };
        if files.iter().any(|(path, _)| path.exists()) {
            return Ok(files);
        }
    }
    Ok(Vec::new())
}

fn x86_files(root: &Path, cpu_id: CpuId) -> Result<Files, Refusal> {
    let places = ["", "x86", "arch/x86"].map(|folder| root.join(folder));
    let Some(root) = places.iter().find(|dir| dir.join("mapfile.csv").is_file()) else {
        return Ok(Vec::new());
    };
    let path = root.join("mapfile.csv");
    let listed =
        mapfile::listed(&read_text(&path)?, cpu_id).map_err(|cause| broken(&path, cause))?;
    let mut files = Vec::new();
    for entry in listed {
        match entry {
            Listed::File(path, content) => files.push((root.join(path), content)),
            // The kernel's copies of Intel's tables are converted, and mean other things by some keys.
            Listed::Folder(folder) if !folder.starts_with("amd") => {}
            Listed::Folder(folder) => {
                for path in json_files(&root.join(folder)) {
                    files.extend([
                        (path.clone(), Content::Core(None)),
                        (path, Content::Metrics),
                    ]);
                }
            }
        }
    }
    Ok(files)
}

fn arm_files(root: &Path, machine: &Machine) -> Result<Files, Refusal> {
    let mut cores: Vec<_> = (machine.core_pmus())
        .map(|pmu| (Some(pmu.name.clone()), machine.cpu_id_of(pmu)))
        .collect();
    if cores.is_empty() {
        cores.push((None, machine.cpu_id));
    }
    let mut files = Vec::new();
    for path in json_files(&root.join("pmu")) {
        let core: arm::Core = read_json(&path)?;
        for (pmu, cpu_id) in &cores {
            if matches!(cpu_id, CpuId::Arm { midr } if core.is(*midr)) {
                files.push((path.clone(), Content::Core(pmu.clone())));
            }
        }
    }
    Ok(files)
}

fn json_files(dir: &Path) -> impl Iterator<Item = PathBuf> {
    children(dir).filter(|path| {
        path.extension()
            .is_some_and(|extension| extension == "json")
    })
}

/// Hidden entries are left out: a download in progress is one.
fn children(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let names = crate::machine::folder_names(dir).into_iter();
    names
        .filter(|name| !name.starts_with('.'))
        .map(move |name| dir.join(name))
}
