//! Reads a table's file, within a limit of size.

use std::path::Path;

use serde::de::DeserializeOwned;

use crate::error::Refusal;

/// The largest table, in bytes. Intel's largest has about 3 MB.
pub const MAX_TABLE_BYTES: u64 = 32 << 20;

/// The text of a table's file.
pub fn read_text(path: &Path) -> Result<String, Refusal> {
    use std::io::Read;
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).map_err(|error| broken(path, error))?;
    let read = file.take(MAX_TABLE_BYTES + 1).read_to_end(&mut bytes);
    if read.map_err(|error| broken(path, error))? as u64 > MAX_TABLE_BYTES {
        return Err(broken(
            path,
            format!("it is larger than {MAX_TABLE_BYTES} bytes"),
        ));
    }
    let text = String::from_utf8(bytes).map_err(|error| broken(path, error))?;
    Ok(text
        .strip_prefix('\u{feff}')
        .map(str::to_owned)
        .unwrap_or(text))
}

/// The content of a JSON file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Refusal> {
    serde_json::from_str(&read_text(path)?).map_err(|error| broken(path, error))
}

/// A refusal for a table that cannot be read.
pub fn broken(path: &Path, cause: impl std::fmt::Display) -> Refusal {
    let subject = format!("the event table {}", path.display());
    Refusal::new(
        subject,
        cause.to_string(),
        "download it again with `pmu events fetch`",
    )
}
