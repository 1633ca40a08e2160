//! Spreads a live stream over threads, where one would not keep up.
//!
//! Batches go to the workers in turn. Each also sees the side-band records of the others' batches,
//! so that it can name its own samples.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread::{Builder, JoinHandle};

use crate::record::{Header, Record};

/// One worker keeps up with this many CPUs that sample stacks at the default rate.
const CPUS_FOR_A_WORKER: usize = 64;
const BATCH_RECORDS: usize = 512;
/// The jobs that may wait for each thread. With more, the sender waits too.
const QUEUE: usize = 4;

/// Takes a share of the records.
pub trait Worker: 'static {
    /// Takes a record of its own batch.
    fn add(&mut self, record: &Record) -> io::Result<()>;
    /// Learns from a side-band record of another's batch.
    fn observe(&mut self, record: &Record);
    fn end_batch(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// How many workers the machine of a stream needs.
pub fn workers_for(header: &Header) -> usize {
    let cpus = header.host.topology.online.len();
    cpus.div_ceil(CPUS_FOR_A_WORKER).max(1)
}

/// Workers that take turns. A single one runs on the caller's thread.
pub struct Workers<W> {
    place: Place<W>,
    /// The records in the batch so far.
    filled: usize,
}

enum Place<W> {
    Here(W),
    Threads(Threads<W>),
}

enum Job<W> {
    Add(Vec<Record>),
    Observe(Arc<[Record]>),
    Ask(Box<dyn FnOnce(&mut W) + Send>),
}

struct Threads<W> {
    queues: Vec<SyncSender<Job<W>>>,
    handles: Vec<JoinHandle<io::Result<()>>>,
    turn: usize,
    /// Beyond the filled ones it has samples that were taken before, for their buffers.
    batch: Vec<Record>,
    taken: Receiver<Vec<Record>>,
}

impl<W: Worker> Workers<W> {
    /// Returns once each of `makers` has made its worker.
    pub fn new(mut makers: Vec<impl FnOnce() -> W + Send + 'static>) -> io::Result<Self> {
        let is_alone = makers.len() == 1;
        let place = match makers.pop_if(|_| is_alone) {
            Some(make) => Place::Here(make()),
            None => Place::Threads(Threads::start(makers)?),
        };
        let mut workers = Self { place, filled: 0 };
        workers.ask(|_| ())?;
        Ok(workers)
    }

    /// Takes the next record, and may leave any other sample in its place. The failure that it
    /// reports may be an earlier record's.
    #[inline]
    pub fn add(&mut self, record: &mut Record) -> io::Result<()> {
        match &mut self.place {
            Place::Here(worker) => worker.add(record)?,
            Place::Threads(threads) => match (threads.batch.get_mut(self.filled), record) {
                (Some(Record::Sample(old)), Record::Sample(new)) => std::mem::swap(old, new),
                (Some(old), new) => *old = new.clone(),
                (None, new) => threads.batch.push(new.clone()),
            },
        }
        self.filled += 1;
        match self.filled {
            BATCH_RECORDS => self.end_batch(),
            _ => Ok(()),
        }
    }

    /// Each worker's answer, once all records so far have been taken.
    pub fn ask<T: Send + 'static>(
        &mut self,
        question: impl FnOnce(&mut W) -> T + Copy + Send + 'static,
    ) -> io::Result<Vec<T>> {
        self.end_batch()?;
        match &mut self.place {
            Place::Here(worker) => Ok(vec![question(worker)]),
            Place::Threads(threads) => threads.ask(question),
        }
    }

    fn end_batch(&mut self) -> io::Result<()> {
        match (std::mem::take(&mut self.filled), &mut self.place) {
            (0, _) => Ok(()),
            (_, Place::Here(worker)) => worker.end_batch(),
            (filled, Place::Threads(threads)) => threads.pass_on(filled),
        }
    }
}

impl<W: Worker> Threads<W> {
    fn start(makers: Vec<impl FnOnce() -> W + Send + 'static>) -> io::Result<Self> {
        let (give_back, taken) = channel();
        let (mut queues, mut handles) = (Vec::new(), Vec::new());
        for make in makers {
            let ((queue, jobs), give_back) = (sync_channel(QUEUE), give_back.clone());
            let thread = Builder::new().name("pmu-worker".into());
            handles.push(thread.spawn(move || work(make(), &jobs, &give_back))?);
            queues.push(queue);
        }
        Ok(Self {
            queues,
            handles,
            turn: 0,
            batch: Vec::new(),
            taken,
        })
    }

    fn pass_on(&mut self, filled: usize) -> io::Result<()> {
        let spare = self.taken.try_recv().unwrap_or_default();
        let mut batch = std::mem::replace(&mut self.batch, spare);
        batch.truncate(filled);
        let is_side_band =
            |record: &&Record| !matches!(record, Record::Sample(_) | Record::Switch(_));
        let side_band: Arc<[Record]> = batch.iter().filter(is_side_band).cloned().collect();
        let (turn, count) = (self.turn, self.queues.len());
        self.send(turn, Job::Add(batch))?;
        self.turn = (turn + 1) % count;
        let mut others = (0..count).filter(|&other| other != turn && !side_band.is_empty());
        others.try_for_each(|other| self.send(other, Job::Observe(Arc::clone(&side_band))))
    }

    fn ask<T: Send + 'static>(
        &mut self,
        question: impl FnOnce(&mut W) -> T + Copy + Send + 'static,
    ) -> io::Result<Vec<T>> {
        let (reply, replies) = channel();
        for thread in 0..self.queues.len() {
            let reply = reply.clone();
            let job = Job::Ask(Box::new(move |worker| _ = reply.send(question(worker))));
            self.send(thread, job)?;
        }
        drop(reply);
        let answers = Vec::from_iter(replies);
        match !answers.is_empty() && answers.len() == self.queues.len() {
            true => Ok(answers),
            false => Err(self.failure()),
        }
    }

    fn send(&mut self, thread: usize, job: Job<W>) -> io::Result<()> {
        let sent = self.queues.get(thread).and_then(|to| to.send(job).ok());
        sent.ok_or_else(|| self.failure())
    }

    /// Ends all threads, and gives the error of the one that had ended.
    fn failure(&mut self) -> io::Error {
        self.queues.clear();
        let error = (self.handles.drain(..)).find_map(|thread| thread.join().ok()?.err());
        error.unwrap_or_else(|| io::Error::other("a thread that names samples has failed"))
    }
}

fn work<W: Worker>(
    mut worker: W,
    jobs: &Receiver<Job<W>>,
    give_back: &Sender<Vec<Record>>,
) -> io::Result<()> {
    for job in jobs {
        match job {
            Job::Add(batch) => {
                batch.iter().try_for_each(|record| worker.add(record))?;
                // The other end goes only when all is over.
                let _ = give_back.send(batch);
                worker.end_batch()?;
            }
            Job::Observe(records) => records.iter().for_each(|record| worker.observe(record)),
            Job::Ask(question) => question(&mut worker),
        }
    }
    Ok(())
}
