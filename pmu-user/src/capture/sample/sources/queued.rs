//! Records that come from no ring: CPU changes, gaps, losses and what was there at the start.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};

use super::source::{RecordSource, Taken};
use crate::record::{Record, Sample, Time};

/// Puts records in the stream, from any thread.
#[derive(Clone)]
pub struct RecordSender(Sender<(Time, Record)>);

impl RecordSender {
    pub fn send(&self, time: Time, record: Record) {
        // Only a capture that is being dropped has stopped listening.
        let _ = self.0.send((time, record));
    }
}

pub struct Queued {
    sent: Receiver<(Time, Record)>,
    in_order: VecDeque<(Time, Record)>,
}

impl Queued {
    pub fn new() -> (Self, RecordSender) {
        let (sender, sent) = channel();
        let in_order = VecDeque::new();
        (Self { sent, in_order }, RecordSender(sender))
    }
}

impl RecordSource for Queued {
    fn queues(&self) -> usize {
        1
    }

    fn head(&mut self, _: usize) -> Option<Time> {
        self.in_order.front().map(|&(time, _)| time)
    }

    fn take(&mut self, _: usize, _: &mut Sample) -> Taken {
        (self.in_order.pop_front()).map_or(Taken::Nothing, |(_, record)| Taken::Other(record))
    }

    fn begin_round(&mut self) {
        for (time, record) in self.sent.try_iter() {
            let place = self.in_order.partition_point(|&(other, _)| other <= time);
            self.in_order.insert(place, (time, record));
        }
    }
}
