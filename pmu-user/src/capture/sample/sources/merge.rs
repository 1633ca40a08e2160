//! Takes records from many queues in time order, without copying or sorting them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::record::Time;

/// Queues that are each in time order.
pub trait Queues {
    fn count(&self) -> usize;
    /// The time of a queue's oldest record.
    fn head(&mut self, queue: usize) -> Option<Time>;
}

/// One round of merging, up to a horizon.
///
/// The horizon is read from the clock before any queue is looked at. Whatever caused a record from
/// before it, such as the mapping that a sample lies in, was written earlier still and is seen too.
#[derive(Default)]
pub struct Merge {
    horizon: Time,
    waiting: BinaryHeap<Reverse<(Time, usize)>>,
    /// Stays out of the heap for as long as it has the oldest record.
    current: Option<usize>,
}

impl Merge {
    pub fn begin(&mut self, queues: &mut impl Queues, horizon: Time) {
        (self.horizon, self.current) = (horizon, None);
        self.waiting.clear();
        let heads = (0..queues.count()).filter_map(|queue| {
            Some(Reverse((
                queues.head(queue).filter(|&time| time <= horizon)?,
                queue,
            )))
        });
        self.waiting.extend(heads);
    }

    /// The queue with the oldest record, which the caller must then take.
    #[inline]
    pub fn next(&mut self, queues: &mut impl Queues) -> Option<usize> {
        let head = self.current.and_then(|queue| {
            Some((
                queues.head(queue).filter(|&time| time <= self.horizon)?,
                queue,
            ))
        });
        self.current = match (head, self.waiting.peek_mut()) {
            (Some(head), Some(mut oldest)) if oldest.0 < head => {
                Some(std::mem::replace(&mut oldest.0, head).1)
            }
            (Some((_, queue)), _) => Some(queue),
            (None, oldest) => {
                oldest.map(|oldest| std::collections::binary_heap::PeekMut::pop(oldest).0.1)
            }
        };
        self.current
    }

    /// The queue whose turn is most likely to follow.
    #[inline]
    pub fn runner_up(&self) -> Option<usize> {
        self.waiting.peek().map(|&Reverse((_, queue))| queue)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;

    impl Queues for Vec<VecDeque<u64>> {
        fn count(&self) -> usize {
            self.len()
        }

        fn head(&mut self, queue: usize) -> Option<Time> {
            self[queue].front().copied().map(Time)
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// Each round gives exactly the records up to its horizon, in order.
        #[test]
        fn rounds_are_sorted_and_whole(mut queues in prop::collection::vec(prop::collection::vec_deque(0..100u64, 0..20), 0..8)) {
            queues.iter_mut().for_each(|queue| queue.make_contiguous().sort_unstable());
            let mut expected: Vec<u64> = queues.iter().flatten().copied().collect();
            expected.sort_unstable();
            let (mut merge, mut merged) = (Merge::default(), Vec::new());
            for horizon in [30, 31, 99] {
                merge.begin(&mut queues, Time(horizon));
                while let Some(queue) = merge.next(&mut queues) {
                    merged.extend(queues[queue].pop_front());
                }
                prop_assert_eq!(&merged[..], &expected[..expected.partition_point(|&time| time <= horizon)]);
            }
        }
    }
}
