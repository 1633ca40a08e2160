//! How groups that are not pinned take turns.

use super::{Demand, Schedule};

/// A group in the kernel's list of flexible groups.
#[derive(Clone, Copy, Debug)]
pub struct FlexibleGroup<'a> {
    /// What its members need.
    pub demands: &'a [Demand],
    /// It runs only with no other flexible group.
    pub exclusive: bool,
    /// The answer: in how many turns it runs, out of one for each group.
    pub turns: usize,
}

/// Sets each group's `turns` on what `pinned` leaves free.
///
/// In a turn the kernel walks the list and stops at the first group that does not fit. It then
/// moves the head to the tail, unless nothing was left out.
pub fn rotate(pinned: &Schedule, groups: &mut [FlexibleGroup<'_>]) {
    let count = groups.len();
    groups.iter_mut().for_each(|group| group.turns = 0);
    for head in 0..count {
        let mut schedule = pinned.clone();
        let mut running = 0;
        while running < count {
            let group = &mut groups[(head + running) % count];
            match schedule.with(group.demands) {
                Ok(fuller) if running == 0 || !group.exclusive => schedule = fuller,
                _ => break,
            }
            group.turns += 1;
            running += 1;
            if group.exclusive {
                break;
            }
        }
        if running == count {
            return groups.iter_mut().for_each(|group| group.turns = count);
        }
    }
}
