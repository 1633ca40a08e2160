//! Reading the small text files of sysfs and `/proc/sys`.

use std::io::Read as _;
use std::path::Path;
use std::str::FromStr;
use std::{fs, io};

/// A file's text, without the space around it.
pub fn text(path: impl AsRef<Path>) -> io::Result<String> {
    // Behind `take`, the file is not asked for its size, which sysfs does not know anyway.
    let text = io::read_to_string(fs::File::open(path)?.take(u64::MAX))?;
    let padding = |c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}');
    Ok(text.trim_matches(padding).to_owned())
}

/// The value in a file that not every kernel has.
pub fn value<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path).ok()?.parse().ok()
}

/// The sorted names in a folder that not every kernel has.
pub fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort_unstable();
    names
}

/// A number from `/proc/sys/kernel`.
pub fn kernel_setting(name: &str) -> Option<i64> {
    value(format!("/proc/sys/kernel/{name}"))
}
