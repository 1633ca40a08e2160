//! Downloads binaries and debug files by build id, from the servers in `DEBUGINFOD_URLS`.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::machine::build_id;
use crate::record::BuildId;
use crate::symbols::diagnostics::{Diagnostics, about_symbols};
use crate::sys::http_agent;

const MOST_BYTES: u64 = 4 << 30;
/// How long a server may take to connect or to begin its answer, unless `DEBUGINFOD_TIMEOUT` says.
const PATIENCE_SECONDS: u32 = 90;

#[derive(Default)]
pub struct Debuginfod {
    /// One that fails is not asked again.
    servers: Vec<String>,
    asked: FxHashSet<String>,
}

impl Debuginfod {
    pub fn from_environment() -> Self {
        let urls = std::env::var("DEBUGINFOD_URLS").unwrap_or_default();
        // elfutils takes words such as `ima:ignore` between the addresses.
        let urls = urls
            .split_whitespace()
            .filter(|url| !url.starts_with("ima:"));
        Self {
            servers: urls
                .map(|url| url.trim_end_matches('/').to_owned())
                .collect(),
            ..Self::default()
        }
    }

    /// `artifact` is `debuginfo` or `executable`.
    pub fn fetch(
        &mut self,
        id: &BuildId,
        artifact: &str,
        diagnostics: &mut Diagnostics,
    ) -> Option<File> {
        let path = format!("buildid/{}/{artifact}", id.hex());
        if self.servers.is_empty() || !self.asked.insert(path.clone()) {
            return None;
        }
        let mut found = None;
        self.servers.retain(|server| {
            if found.is_some() {
                return true;
            }
            match download(&format!("{server}/{path}"), id) {
                Ok(file) => found = file,
                Err(error) => {
                    let cause = format!("this debuginfod server is not asked again: {error}");
                    diagnostics.add(about_symbols(cause).about(server));
                    return false;
                }
            }
            true
        });
        found
    }
}

fn download(url: &str, id: &BuildId) -> io::Result<Option<File>> {
    let patience = std::env::var("DEBUGINFOD_TIMEOUT").ok();
    let patience = patience
        .and_then(|text| text.trim().parse().ok())
        .filter(|&seconds| seconds > 0);
    let patience = Some(Duration::from_secs(
        patience.unwrap_or(PATIENCE_SECONDS).into(),
    ));
    let request = http_agent().get(url).config();
    let request = request
        .timeout_connect(patience)
        .timeout_recv_response(patience);
    let mut response = match request.build().call() {
        Err(ureq::Error::StatusCode(404)) => return Ok(None),
        response => response.map_err(io::Error::other)?,
    };
    let mut file = tempfile::tempfile()?;
    if io::copy(
        &mut response.body_mut().as_reader().take(MOST_BYTES),
        &mut file,
    )? == MOST_BYTES
    {
        return Err(io::Error::other("it sent more than 4 GiB"));
    }
    if !id.matches(build_id::of_file(&file)) {
        return Err(io::Error::other(format!(
            "what it sent does not have the build id {}",
            id.hex()
        )));
    }
    file.rewind()?;
    Ok(Some(file))
}
