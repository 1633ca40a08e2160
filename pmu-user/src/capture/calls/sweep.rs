//! Deletes what BPF keeps for threads and processes that have ended, such as their unfinished calls.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use pmu_common::calls::{StateKey, owner_of};
use rustc_hash::FxHashMap;

use crate::machine::procfs;
use crate::record::Tid;
use crate::sys::HashKeys;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Much that lives is looked at less often, so that it takes this small a part of the time.
const PAUSE_PER_WORK: u32 = 20;

/// It ends only by failing.
pub async fn run(state: OwnedFd) -> io::Result<()> {
    let mut pause = SHORTEST_PAUSE;
    loop {
        tokio::time::sleep(pause).await;
        let start = Instant::now();
        let deleted = sweep(state.as_fd())?;
        // A fuller map must not wait longer, if it is the dead who fill it.
        pause = (start.elapsed().mul_f64(1.0 - deleted) * PAUSE_PER_WORK).max(SHORTEST_PAUSE);
    }
}

/// Gives the share of the entries that it deleted.
fn sweep(state: BorrowedFd<'_>) -> io::Result<f64> {
    let state = HashKeys::<StateKey>::of(state)?;
    let (mut keys, mut running) = (state.all()?, FxHashMap::default());
    let all = keys.len().max(1);
    keys.retain(|key| {
        let id = Tid(owner_of(key));
        !*running.entry(id).or_insert_with(|| procfs::is_running(id))
    });
    keys.iter().for_each(|key| state.delete(key));
    Ok(keys.len() as f64 / all as f64)
}
