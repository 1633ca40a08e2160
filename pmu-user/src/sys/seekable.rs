//! Lets what comes from a pipe be read more than once.

use std::fs::File;
use std::io::{self, Seek, Write};

/// `file` itself if it can seek, or else a temporary copy of `already_read` and the rest of it.
pub fn seekable(mut file: File, already_read: &[u8]) -> io::Result<File> {
    if file.stream_position().is_ok() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile()?;
    copy.write_all(already_read)?;
    io::copy(&mut file, &mut copy)?;
    copy.rewind().map(|()| copy)
}
