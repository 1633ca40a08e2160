//! Where pmu keeps what can be made again.

use std::path::PathBuf;

/// pmu's cache for the user who has this home folder.
pub fn cache_folder(home: Option<PathBuf>) -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let base = named.filter(|path| path.is_absolute());
    Some(base.or_else(|| Some(home?.join(".cache")))?.join("pmu"))
}
