//! Reads every watched thread through the task iterator, and puts that among the rings' records.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use super::thread::PolledThread;
use super::threads::{Item, Telling};
use crate::record::Time;
use crate::sys;

/// How often the threads that do not switch are looked at.
const PERIOD: Duration = Duration::from_secs(1);
/// How often a poll is repeated for the threads that switched while it read them.
const TRIES: usize = 8;

pub struct Poller {
    link: OwnedFd,
    items: Sender<(Time, Item)>,
    /// `None` while the threads' time is not being told.
    next_poll: Option<Instant>,
}

impl Poller {
    /// `iterator` is the loaded program.
    pub(super) fn new(iterator: BorrowedFd<'_>) -> io::Result<(Self, Receiver<(Time, Item)>)> {
        let (items, receiver) = mpsc::channel();
        let poller = Self {
            link: sys::bpf::link_iterator(iterator)?,
            items,
            next_poll: None,
        };
        Ok((poller, receiver))
    }

    /// Has the wanted threads watched, and reads the user stacks of those that are waiting. One
    /// that runs meanwhile ends that wait before anything is told.
    pub(super) fn find_threads(&self) -> io::Result<()> {
        for thread in self.read()? {
            if thread.polled.stack_bytes != 0 {
                let stack = read_stack(&thread).unwrap_or_default();
                self.send(thread.time(), Item::FirstStack(Box::new(thread), stack));
            }
        }
        Ok(())
    }

    /// Starts telling at the command's `exec`.
    pub(super) fn enable_on_exec(&mut self) {
        self.send(Time::now(), Item::Tell(Telling::FromExec));
        self.next_poll = Some(Instant::now() + PERIOD);
    }

    /// Starts or stops telling. A wait that goes on is cut at this moment.
    pub fn set_enabled(&mut self, is_enabled: bool) -> io::Result<()> {
        if self.next_poll.is_some() == is_enabled {
            return Ok(());
        }
        self.next_poll = is_enabled.then(|| Instant::now() + PERIOD);
        let polled = self.poll_until_whole();
        let telling = if is_enabled {
            Telling::On
        } else {
            Telling::Off
        };
        self.send(Time::now(), Item::Tell(telling));
        polled
    }

    /// Tells of every thread's time until now.
    pub fn poll_all(&mut self) -> io::Result<()> {
        self.next_poll.map_or(Ok(()), |_| self.poll_until_whole())
    }

    fn poll_until_whole(&self) -> io::Result<()> {
        let mut polls = (0..TRIES).map(|_| self.poll(Duration::ZERO));
        let polled = polls.find(|is_whole| !matches!(is_whole, Ok(false)));
        polled.transpose().map(drop)
    }

    /// Now and then, tells of the threads that have long been in one state.
    pub fn poll_if_due(&mut self) -> io::Result<()> {
        if self.next_poll.is_some_and(|due| Instant::now() >= due) {
            let polled = self.poll(PERIOD);
            self.next_poll = Some(Instant::now() + PERIOD);
            polled?;
        }
        Ok(())
    }

    /// Says whether every thread could be read.
    fn poll(&self, least_age: Duration) -> io::Result<bool> {
        let began = Time::now();
        let polled = self.read()?;
        let is_whole = polled.iter().all(|thread| thread.polled.is_torn == 0);
        for thread in polled {
            self.send(thread.time(), Item::Polled(Box::new(thread), least_age));
        }
        self.send(Time::now(), Item::ForgetUnseenSince(began));
        Ok(is_whole)
    }

    fn read(&self) -> io::Result<Vec<PolledThread>> {
        let mut file = File::from(sys::bpf::open_iterator(self.link.as_fd())?);
        let mut bytes = Vec::new();
        // The kernel breaks off after a million tasks that gave nothing.
        while let Err(error) = file.read_to_end(&mut bytes) {
            if error.kind() != io::ErrorKind::WouldBlock {
                return Err(error);
            }
        }
        let mut rest = &bytes[..];
        Ok(std::iter::from_fn(|| PolledThread::take(&mut rest)).collect())
    }

    fn send(&self, time: Time, item: Item) {
        // Only a capture that is being dropped has stopped listening.
        let _ = self.items.send((time, item));
    }
}

fn read_stack(thread: &PolledThread) -> io::Result<Vec<u8>> {
    let memory = File::open(format!("/proc/{}/mem", thread.head.sample.tid))?;
    let mut stack = vec![0; thread.polled.stack_bytes as usize];
    let len = memory.read_at(&mut stack, thread.polled.sp)?;
    stack.truncate(len);
    Ok(stack)
}
