//! The thread that notes when each line of a perf map appears, and keeps the map with those times.

use std::fs::File;
use std::io::{self, Seek, Write as _};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::diagnostic::Diagnostic;
use crate::machine::procfs;
use crate::record::Tid;
use crate::symbols::diagnostics::Diagnostics;
use crate::symbols::files::{Cache, Readers, real_path};
use crate::symbols::jit::{JitSource, TIMED_MAP, write_timed};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// Many maps are looked at less often, so that it takes this small a part of the time.
const PAUSE_PER_WORK: u32 = 100;
/// What even an empty copy takes on disk.
const BLOCK: u64 = 4096;

/// A source whose process has ended when nobody else holds it.
pub type SharedSource = Arc<Mutex<JitSource>>;

pub enum Job {
    Poll(SharedSource),
    /// A recording is finished, and needs the names so far. The sender is dropped once they are kept.
    Checkpoint(Sender<()>),
}

struct Polled {
    source: SharedSource,
    /// The copy so far, once there is a name.
    names: Option<File>,
    /// Whether that has more than the cache.
    has_news: bool,
    readers: Readers,
}

/// Polls each source that arrives, until no more can.
pub fn run(jobs: Receiver<Job>, cache: Cache, limit: u64) -> Vec<Diagnostic> {
    let (mut polled, mut diagnostics) = (Vec::new(), Diagnostics::default());
    let (mut pause, mut ended, mut untrimmed) = (SHORTEST_PAUSE, false, 0);
    while !ended {
        let arrived = jobs.recv_timeout(if polled.is_empty() {
            Duration::MAX
        } else {
            pause
        });
        ended = matches!(arrived, Err(RecvTimeoutError::Disconnected));
        let mut checkpoint = None;
        for job in arrived.into_iter().chain(jobs.try_iter()) {
            match job {
                Job::Checkpoint(waiting) => checkpoint = Some(waiting),
                Job::Poll(source) => polled.push(Polled {
                    source,
                    names: None,
                    has_news: false,
                    readers: Readers::User,
                }),
            }
        }
        let start = Instant::now();
        polled.retain_mut(|polled| {
            let last = ended || Arc::strong_count(&polled.source) == 1;
            let saved = polled.poll(last, checkpoint.is_some(), &cache);
            let saved = saved.inspect_err(|error| diagnostics.add(cache.failed(error)));
            saved.map(|bytes| untrimmed += bytes).is_ok() && !last
        });
        pause = (start.elapsed() * PAUSE_PER_WORK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        if ended || untrimmed > limit / 8 {
            untrimmed = 0;
            if let Err(error) = cache.trim(limit) {
                diagnostics.add(cache.failed(&error));
            }
        }
    }
    diagnostics.take()
}

impl Polled {
    /// Gives the room that it has taken in the cache.
    fn poll(&mut self, last: bool, is_checkpoint: bool, cache: &Cache) -> io::Result<u64> {
        let mut source = self.source.lock().unwrap_or_else(PoisonError::into_inner);
        let symbols = source.read_new(last);
        if !symbols.is_empty() {
            let names = match &mut self.names {
                Some(names) => names,
                none => {
                    let readers = |file| cache.readers_of(&file, &real_path(&file));
                    self.readers = source.open().map_or(Readers::Root, readers);
                    none.insert(tempfile::tempfile()?)
                }
            };
            names.write_all(write_timed(&symbols).as_bytes())?;
            self.has_news = true;
        }
        // An empty copy keeps another process's map from being used. One that runs on may yet write its own.
        let may_yet =
            || self.names.is_none() && !source.is_stale() && procfs::is_running(Tid(source.pid.0));
        if !(last && !may_yet() || is_checkpoint && self.has_news) {
            return Ok(0);
        }
        self.has_news = false;
        let mut bytes = BLOCK;
        cache.save(&source.key, self.readers, |copy| {
            copy.write_all(TIMED_MAP.as_bytes())?;
            if let Some(names) = &mut self.names {
                names.rewind()?;
                bytes += io::copy(names, copy)?;
            }
            Ok(())
        })?;
        Ok(bytes)
    }
}
