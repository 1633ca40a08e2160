//! Takes batches of records to their sink on other threads, so that one thread only drains.
//!
//! Batches go to the compressors in turn, and the sink's thread takes them from each in the same
//! turn, which keeps their order. Every queue is bounded, so a stalled sink stalls the sender.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread::{Builder, JoinHandle};

use super::compress::Compressor;
use super::sink::Sink;

/// The batches that may wait before each thread.
const QUEUE: usize = 8;

type Batch = Vec<u8>;

pub struct Pipeline {
    queues: Vec<SyncSender<io::Result<Batch>>>,
    turn: usize,
    /// Batches that have been written, to be filled again.
    emptied: Receiver<Batch>,
    /// It ends at the first failure. Nothing may follow a hole, or the counters' sums would be wrong.
    writing: Option<JoinHandle<io::Result<Sink>>>,
    bytes: Arc<AtomicU64>,
}

impl Pipeline {
    pub fn new(sink: Sink, compressors: Vec<Compressor>) -> io::Result<Self> {
        let (mut queues, mut ends) = (Vec::new(), Vec::new());
        let mut compressors = compressors.into_iter().peekable();
        while queues.is_empty() || compressors.peek().is_some() {
            let (queue, end) = sync_channel(QUEUE);
            queues.push(queue);
            ends.push(match compressors.next() {
                Some(compressor) => compress(compressor, end)?,
                None => end,
            });
        }
        let (give_back, emptied) = channel();
        let bytes = Arc::new(AtomicU64::new(sink.bytes()));
        let written = Arc::clone(&bytes);
        let thread = Builder::new().name("pmu-write".into());
        Ok(Self {
            writing: Some(thread.spawn(move || write(sink, &ends, &give_back, &written))?),
            queues,
            turn: 0,
            emptied,
            bytes,
        })
    }

    /// An empty batch.
    pub fn batch(&self) -> Batch {
        self.emptied.try_recv().unwrap_or_default()
    }

    /// Passes `batch` on. The failure that it reports may be an earlier one's.
    pub fn send(&mut self, batch: Batch) -> io::Result<()> {
        let has_failed = self.writing.as_ref().is_none_or(JoinHandle::is_finished);
        if has_failed || !batch.is_empty() && !self.offer(batch) {
            self.stop()?;
        }
        Ok(())
    }

    fn offer(&mut self, batch: Batch) -> bool {
        let queue = &self.queues[self.turn % self.queues.len()];
        self.turn += 1;
        queue.send(Ok(batch)).is_ok()
    }

    /// Waits until every batch is written, and gives the sink back.
    pub fn stop(&mut self) -> io::Result<Sink> {
        self.queues.clear();
        let outcome = self.writing.take().and_then(|thread| thread.join().ok());
        outcome.unwrap_or_else(|| Err(io::Error::other("writing has already failed")))
    }

    /// The size of what the system has so far.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }
}

impl Drop for Pipeline {
    /// What was sent before a failure elsewhere still reaches the file.
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

fn compress(
    mut compressor: Compressor,
    plain: Receiver<io::Result<Batch>>,
) -> io::Result<Receiver<io::Result<Batch>>> {
    let (queue, packed) = sync_channel(QUEUE);
    let mut pack = move |mut batch: Batch| compressor.pack(&mut batch).map(|()| batch);
    let work = move || (plain.iter()).all(|batch| queue.send(batch.and_then(&mut pack)).is_ok());
    Builder::new().name("pmu-zstd".into()).spawn(work)?;
    Ok(packed)
}

fn write(
    mut sink: Sink,
    queues: &[Receiver<io::Result<Batch>>],
    give_back: &Sender<Batch>,
    bytes: &AtomicU64,
) -> io::Result<Sink> {
    for batch in queues.iter().cycle().map_while(|queue| queue.recv().ok()) {
        let mut batch = batch?;
        sink.append(&mut batch)?;
        bytes.store(sink.bytes(), Ordering::Relaxed);
        batch.clear();
        // The sender outlives this thread.
        let _ = give_back.send(batch);
    }
    Ok(sink)
}
