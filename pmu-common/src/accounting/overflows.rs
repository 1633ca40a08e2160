//! Finds the overflows for which the kernel skipped a sampler's program.
//!
//! It does that, without a trace, while another BPF tracing program or a map call runs on the CPU.
//! But it still numbers an event's overflows within each tick, to throttle it, and the event still
//! counts. So the next run of the program can tell what it missed.

use super::Word;

/// How many events' last overflows are kept, by the low bits of their ids.
pub const TRACKED_EVENTS: usize = 4096;
/// What `interrupts` is set to when the event is throttled.
const THROTTLED: u64 = u64::MAX;
/// By default the kernel lets no event overflow more often.
const SHORTEST_INTERVAL_NS: u64 = 10_000;

/// An event's state at one of its overflows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overflow {
    /// The event's id. Each inherited copy has its own.
    pub id: u64,
    /// `hw.interrupts_seq`: the tick.
    pub tick: u64,
    /// `hw.interrupts`: the overflow's number within that tick, from 1.
    pub interrupts: u64,
    /// The event's count.
    pub count: u64,
    /// Its period.
    pub period: u64,
    /// Nanoseconds of `CLOCK_MONOTONIC`.
    pub time: u64,
}

impl Overflow {
    /// Whether the kernel stops the event now, until the next tick.
    #[inline(always)]
    pub fn throttles(&self) -> bool {
        self.interrupts == THROTTLED
    }
}

/// The overflows that lie between two runs of a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Skipped {
    /// Those that the kernel's numbering shows.
    pub certain: u64,
    /// Those that only the count shows, such as at the end of a tick. A late interrupt looks the same.
    pub inferred: u64,
}

/// The last overflow that a program saw of one event. It fills a cache line.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub struct LastOverflow {
    id: Word,
    tick: Word,
    interrupts: Word,
    count: Word,
    period: Word,
    time: Word,
}

impl LastOverflow {
    /// Keeps `now`, and tells what came between. That is nothing if the last was another event's.
    #[inline(always)]
    pub fn replace(&self, now: &Overflow) -> Skipped {
        let skipped = if self.id.get() == now.id {
            self.skipped_before(now)
        } else {
            Skipped::default()
        };
        self.id.set(now.id);
        self.tick.set(now.tick);
        self.interrupts.set(now.interrupts);
        self.count.set(now.count);
        self.period.set(now.period);
        self.time.set(now.time);
        skipped
    }

    #[inline(always)]
    fn skipped_before(&self, now: &Overflow) -> Skipped {
        let was_throttled = self.interrupts.get() == THROTTLED;
        let continues = self.tick.get() == now.tick && !was_throttled;
        let seen = if continues { self.interrupts.get() } else { 0 };
        let certain = if now.throttles() {
            0
        } else {
            now.interrupts.saturating_sub(seen.wrapping_add(1))
        };
        // A throttled clock counts on, though it does not overflow.
        if was_throttled || continues && !now.throttles() {
            return Skipped {
                certain,
                inferred: 0,
            };
        }
        let period = now.period.max(self.period.get()).max(1);
        let periods = now
            .count
            .saturating_sub(self.count.get())
            .saturating_add(period / 2)
            / period;
        // At a frequency the first periods are far shorter than an interrupt takes.
        let possible = now.time.saturating_sub(self.time.get()) / SHORTEST_INTERVAL_NS;
        let inferred = periods
            .min(possible)
            .saturating_sub(certain.wrapping_add(1));
        Skipped { certain, inferred }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PERIOD: u64 = 500_000;

    /// The event's overflow with this number, where a tick has `in_a_tick`.
    fn nth(number: u64, in_a_tick: u64) -> Overflow {
        Overflow {
            id: 7,
            tick: number / in_a_tick,
            interrupts: number % in_a_tick + 1,
            count: number * PERIOD + number % 3 * 1000,
            period: PERIOD,
            time: number * PERIOD,
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// Whichever runs the kernel skips, each is found once.
        #[test]
        fn every_skipped_run_is_found(steps in prop::collection::vec(1..20u64, 1..50), in_a_tick in 1..17u64) {
            let (last, mut number) = (LastOverflow::default(), 0);
            last.replace(&nth(0, in_a_tick));
            for step in steps {
                number += step;
                let skipped = last.replace(&nth(number, in_a_tick));
                prop_assert_eq!(skipped.certain + skipped.inferred, step - 1);
            }
        }
    }

    /// Neither throttled time nor another event's overflow passes for a skipped run.
    #[test]
    fn throttling_and_other_events_skip_nothing() {
        let last = LastOverflow::default();
        let throttled = Overflow {
            interrupts: THROTTLED,
            ..nth(1, 16)
        };
        for overflow in [
            nth(0, 16),
            throttled,
            nth(16, 16),
            Overflow {
                id: 8,
                ..nth(25, 16)
            },
        ] {
            assert_eq!(last.replace(&overflow), Skipped::default());
        }
    }
}
