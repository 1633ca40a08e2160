//! Getting what the tasks need. Downloads go to one cache, which all checkouts share.

pub mod apt;
pub mod rust;
pub mod tools;

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use crate::shell::{Finish, command};

/// The cache. Deleting it is safe.
pub fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = base.context("HOME is not set")?.join("pmu-xtask");
    fs::create_dir_all(&cache)?;
    Ok(cache)
}

/// Waits for the lock of this name, across threads and processes. Dropping the file releases it.
pub fn lock(name: &str) -> Result<File> {
    let file = File::create(cache()?.join(format!("{name}.lock")))?;
    file.lock()?;
    Ok(file)
}

/// The cache's folder of this name, which `fill` fills unless an earlier call has succeeded.
pub fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let _lock = lock(name)?;
    let folder = cache()?.join(name);
    let done = folder.join(".done");
    if !done.exists() {
        eprintln!("xtask: setting up {}", folder.display());
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder)?;
        fill(&folder).with_context(|| format!("setting up {name}"))?;
        File::create(done)?;
    }
    Ok(folder)
}

/// Installs a package of conda-forge's under `prefix`.
fn conda(prefix: &Path, flags: &str, package: &str) -> Result<()> {
    let words = format!("create -y {flags} --override-channels -c conda-forge -p");
    command("micromamba", &words)
        .arg(prefix)
        .arg(package)
        .read()
        .map(drop)
}
