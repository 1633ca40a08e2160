//! The calls that are open, each under the place of its return address on its stack.
//!
//! A return finds its call by that place. So recursion, exceptions, `longjmp` and fibers need no
//! care: a call that never returns is simply never found, and the next one there replaces it.

use pmu_common::accounting::Word;
use pmu_common::calls::{CallTotals, FRACTION_BITS, Lanes, bucket_of, lane};

use super::atomic;
use super::clock::{Clock, each_lane, lanes};
use super::maps::{Key, Kind, Owner, State, totals};

/// The most calls that are timed at one place: one, and those that it reaches by tail calls.
const MOST_LINKS: u16 = 8;

/// How the calls at a place go on, if a function is entered there next.
#[derive(Clone, Copy)]
pub enum Continuation {
    /// They do not: they ended unseen.
    None,
    Loop,
    TailCall,
}

/// An open call.
#[repr(C)]
struct Frame {
    function: Word,
    /// Not 0 if it is counted in [`CallTotals::left`].
    has_left: Word,
    breaks: Word,
    /// The clock at its start.
    start: Lanes,
    /// The tally at its start.
    tally: Lanes,
    // The first frame at a place keeps these for all.
    return_address: Word,
    links: Word,
    continuation: Word,
    /// Not 0 while the calls go on in code that is not measured.
    has_jumped_out: Word,
}

/// What one owner has used inside one function, with recursion counted once.
#[repr(C)]
struct Tally(Lanes);

// SAFETY: it is made of words, and `Key::get` checks its size.
unsafe impl State for Frame {}
// SAFETY: likewise.
unsafe impl State for Tally {}

/// Where a return address lies.
pub struct Place {
    owner: Owner,
    key: Key,
}

impl Place {
    #[inline(always)]
    pub fn new(owner: Owner, position: u64) -> Self {
        let key = Key::new(Kind::Frame, owner, position);
        Self { owner, key }
    }

    #[inline(always)]
    fn link(&self, link: u16) -> Key {
        Key { link, ..self.key }
    }

    #[inline(always)]
    fn first(&self, return_address: u64) -> Option<&'static Frame> {
        (self.key.get::<Frame>()).filter(|first| first.return_address.get() == return_address)
    }

    #[inline(always)]
    fn tally(&self, function: u64) -> Option<&'static Tally> {
        Key::new(Kind::Tally, self.owner, function).get_or_create()
    }

    #[inline(never)]
    pub fn expect(&self, return_address: u64, continuation: Continuation) {
        if let Some(first) = self.first(return_address) {
            first.continuation.set(continuation as u64);
        }
    }

    #[inline(never)]
    pub fn jump_out(&self, return_address: u64) {
        if let Some(first) = self.first(return_address) {
            first.has_jumped_out.set(1);
        }
    }

    #[inline(never)]
    pub fn has_jumped_out(&self, return_address: u64) -> bool {
        (self.first(return_address)).is_some_and(|first| first.has_jumped_out.get() != 0)
    }

    #[inline(never)]
    pub fn enter(&self, return_address: u64, function: u32, clock: &Clock) {
        let Some(totals) = totals(function) else {
            return;
        };
        let Some(first) = self.key.get_or_create::<Frame>() else {
            return count_only(function);
        };
        let continuation = match first.return_address.get() == return_address {
            true => first.continuation.get(),
            false => Continuation::None as u64,
        };
        first.continuation.set(Continuation::None as u64);
        first.has_jumped_out.set(0);
        if continuation == Continuation::Loop as u64 {
            return;
        }
        atomic::add(&totals.calls, 1);
        let frame = if continuation == Continuation::TailCall as u64 {
            let link = Some(first.links.get() as u16).filter(|&link| link < MOST_LINKS);
            link.and_then(|link| self.link(link).get_or_create())
        } else {
            first.return_address.set(return_address);
            first.links.set(0);
            Some(first)
        };
        match frame.and_then(|frame| self.open(frame, function, clock)) {
            Some(()) => first.links.add(1),
            None => atomic::add(&totals.dropped, 1),
        }
    }

    #[inline(always)]
    fn open(&self, frame: &Frame, function: u32, clock: &Clock) -> Option<()> {
        let tally = self.tally(function.into())?;
        frame.function.set(function.into());
        frame.has_left.set(0);
        frame.breaks.set(clock.breaks.get());
        each_lane(0, lanes(), |lane| {
            frame.start[lane].set(clock.now[lane].get());
            frame.tally[lane].set(tally.0[lane].get());
        });
        Some(())
    }

    /// The calls here may end unseen. If the jump stays in the function, its return undoes this.
    #[inline(never)]
    pub fn leave(&self, return_address: u64) {
        let Some(first) = self.first(return_address) else {
            return;
        };
        first.has_jumped_out.set(0);
        for link in 0..MOST_LINKS {
            if u64::from(link) >= first.links.get() {
                break;
            }
            if let Some(frame) = self.link(link).get::<Frame>()
                && frame.has_left.get() == 0
                && let Some(totals) = totals(frame.function.get() as u32)
            {
                frame.has_left.set(1);
                atomic::add(&totals.left, 1);
            }
        }
    }

    /// Ends the calls here, the innermost first.
    #[inline(never)]
    pub fn finish(&self, return_address: u64, clock: &Clock) {
        let Some(first) = self.first(return_address) else {
            return;
        };
        let links = first.links.get();
        let mut rest = Rest {
            place: self,
            clock,
            links: links as u16,
        };
        if links > 1 {
            crate::kernel::repeat(links as u32 - 1, finish_last, &mut rest);
        }
        if links > 0 {
            self.close(first, clock);
        }
        self.key.delete();
    }

    #[inline(never)]
    fn close(&self, frame: &Frame, clock: &Clock) {
        let function = frame.function.get();
        let Some(totals) = totals(function as u32) else {
            return;
        };
        let Some(tally) = self.tally(function) else {
            return;
        };
        if frame.has_left.get() != 0 {
            atomic::add(&totals.left, 1_u64.wrapping_neg());
        }
        let used = |lane: usize| clock.now[lane].get().wrapping_sub(frame.start[lane].get());
        let add = |lane: usize| {
            let nested = tally.0[lane].get().wrapping_sub(frame.tally[lane].get());
            tally.0[lane].add(used(lane).wrapping_sub(nested));
            atomic::add_to_sum(&totals.sum[lane], used(lane));
            if nested != 0 {
                atomic::add_to_sum(&totals.nested[lane], nested);
            }
        };
        if frame.breaks.get() == clock.breaks.get() {
            each_lane(0, lanes(), add);
        } else {
            each_lane(0, lane::COUNTERS, add);
            atomic::add(&totals.uncounted, 1);
        }
        let whole = |lane| used(lane).cast_signed().max(0).cast_unsigned() >> FRACTION_BITS;
        record_time(totals, whole(lane::TIME), whole(lane::PROBE_TIME));
    }
}

/// Counts a call for whose state there is no room.
#[inline(never)]
pub fn count_only(function: u32) {
    if let Some(totals) = totals(function) {
        atomic::add(&totals.calls, 1);
        atomic::add(&totals.dropped, 1);
    }
}

/// The calls at a place that are still to be ended.
struct Rest<'a> {
    place: &'a Place,
    clock: &'a Clock,
    links: u16,
}

extern "C" fn finish_last(round: u32, rest: &mut Rest<'_>) -> u64 {
    let key = rest
        .place
        .link(rest.links.wrapping_sub(1).wrapping_sub(round as u16));
    if let Some(frame) = key.get() {
        rest.place.close(frame, rest.clock);
        key.delete();
    }
    0
}

#[inline(always)]
fn record_time(totals: &CallTotals, nanoseconds: u64, probe_ns: u64) {
    if let Some(bucket) = totals.histogram.get(bucket_of(nanoseconds)) {
        atomic::add(&bucket.calls, 1);
        atomic::add(&bucket.probe_ns, probe_ns);
    }
    atomic::raise(&totals.inverted_min, !nanoseconds);
    atomic::raise(&totals.max, nanoseconds);
}
