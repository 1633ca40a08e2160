//! Holds notices back while stderr takes none, so that its reader cannot stall a long run.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::event::PollFlags;

use super::signals::is_ready;

const MOST_BYTES: usize = 64 << 10;
/// A pipe or a terminal that is ready takes this much without waiting.
const CHUNK: usize = 256;

#[derive(Default)]
struct Held {
    bytes: VecDeque<u8>,
    /// The notices for which there was no room.
    dropped: u64,
}

fn held() -> MutexGuard<'static, Option<Held>> {
    static HELD: Mutex<Option<Held>> = Mutex::new(None);
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While it lives, no notice waits for stderr. Dropping it waits for them all.
pub struct Backlog(());

impl Backlog {
    pub fn begin() -> Self {
        *held() = Some(Held::default());
        Self(())
    }

    /// Writes what stderr takes now, and says whether it would take more.
    pub fn flush(&self) -> bool {
        (held().as_mut()).is_some_and(|held| held.write_while(takes_more))
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        if let Some(mut held) = held().take() {
            held.write_while(|| true);
        }
    }
}

fn takes_more() -> bool {
    is_ready(io::stderr(), PollFlags::OUT)
}

/// A closed stderr is no reason to stop.
pub fn write(text: &str) {
    match &mut *held() {
        None => _ = io::stderr().write_all(text.as_bytes()),
        Some(held) => {
            match held.bytes.len() < MOST_BYTES {
                true => held.bytes.extend(text.as_bytes()),
                false => held.dropped += 1,
            }
            held.write_while(takes_more);
        }
    }
}

impl Held {
    fn write_while(&mut self, may_write: fn() -> bool) -> bool {
        let mut chunk = [0; CHUNK];
        while may_write() {
            match self.bytes.read(&mut chunk) {
                Ok(len @ 1..) => _ = io::stderr().write_all(&chunk[..len]),
                _ if self.dropped == 0 => return true,
                _ => {
                    let count = std::mem::take(&mut self.dropped);
                    let text =
                        format!("pmu: {count} notices were dropped, as stderr was not read\n");
                    self.bytes.extend(text.as_bytes());
                }
            }
        }
        false
    }
}
