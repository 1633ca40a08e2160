//! One CPU's hotplug state.

use super::Word;

/// How often a CPU's events have died or become possible again. Events that were opened in one
/// generation are worthless in any other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Generation(pub u64);

/// One CPU's hotplug state. Each word has one writer, so no step needs a lock.
#[derive(Debug, Default)]
#[repr(C)]
pub struct HotplugState {
    /// Raised by BPF whenever the CPU leaves or arrives.
    generation: Word,
    /// Set by userspace: one more than the generation whose `--read` counters are in their slots.
    armed: Word,
    /// Set by userspace: the last generation that need not be held any longer.
    released: Word,
}

impl HotplugState {
    /// Userspace reads this before it opens events, and names it when it is done.
    #[inline(always)]
    pub fn generation(&self) -> Generation {
        Generation(self.generation.get())
    }

    /// The CPU is leaving or arriving: whatever was armed no longer is.
    #[inline(always)]
    pub fn step(&self) -> Generation {
        self.generation.add(1);
        self.generation()
    }

    /// Every slot now holds an event that was opened after `generation` was read.
    pub fn arm(&self, generation: Generation) {
        self.armed.set(generation.0.wrapping_add(1));
    }

    /// The present generation, if the slots hold its events and not dead ones.
    #[inline(always)]
    pub fn armed(&self) -> Option<Generation> {
        let generation = self.generation();
        (self.armed.get() == generation.0.wrapping_add(1)).then_some(generation)
    }

    /// Lets the CPU that arrived in `generation` go on.
    pub fn release(&self, generation: Generation) {
        self.released.set(generation.0);
    }

    /// Whether the CPU that arrived in `generation` should still wait.
    #[inline(always)]
    pub fn holds(&self, generation: Generation, now: u64, deadline: u64) -> bool {
        now < deadline && self.released.get() < generation.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Arming that a quick off-and-on overtook does not count.
    #[test]
    fn stale_arming_is_ignored() {
        let hotplug = HotplugState::default();
        assert_eq!(hotplug.armed(), None);
        let seen = hotplug.generation();
        hotplug.step();
        let arrived = hotplug.step();
        hotplug.arm(seen);
        assert_eq!(hotplug.armed(), None);
        hotplug.arm(arrived);
        assert_eq!(hotplug.armed(), Some(arrived));
    }

    /// A hold ends at its own release or at the deadline, but not at an earlier release.
    #[test]
    fn a_hold_ends_at_release_or_deadline() {
        let hotplug = HotplugState::default();
        hotplug.release(hotplug.step());
        hotplug.step();
        let arrived = hotplug.step();
        assert!(hotplug.holds(arrived, 9, 10));
        assert!(!hotplug.holds(arrived, 10, 10));
        hotplug.release(arrived);
        assert!(!hotplug.holds(arrived, 9, 10));
    }
}
