//! The kernel's log.

use std::fs::File;
use std::io::{ErrorKind, Read as _, Seek as _, SeekFrom};
use std::os::unix::fs::OpenOptionsExt as _;

/// How the kernel starts a report of its own fault.
const ALARMS: [&str; 7] = [
    "WARNING:",
    "BUG:",
    "Oops",
    "Call Trace:",
    "Call trace:",
    "general protection fault",
    "blocked for more than",
];

/// The kernel's messages from some moment on.
pub struct KernelLog(File);

impl KernelLog {
    /// Starts at the present.
    pub fn from_now() -> Self {
        let mut file = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open("/dev/kmsg")
            .expect("opening /dev/kmsg");
        file.seek(SeekFrom::End(0)).expect("the log's end");
        Self(file)
    }

    /// Everything logged since the last call, if it holds a warning.
    pub fn warnings(&mut self) -> Option<String> {
        let mut log = Vec::new();
        let mut record = [0; 8192];
        loop {
            match self.0.read(&mut record) {
                Ok(size) => log.extend_from_slice(&record[..size]),
                // Old messages were overwritten.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                Err(_) => break,
            }
        }
        let log = String::from_utf8_lossy(&log).into_owned();
        ALARMS
            .iter()
            .any(|alarm| log.contains(alarm))
            .then_some(log)
    }
}
