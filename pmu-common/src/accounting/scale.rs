//! The arithmetic of counts that were on a counter for only part of the time.

/// A counter's value with its two times, in the order that `read` gives them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The raw count.
    pub value: u64,
    /// Nanoseconds for which the event wanted a counter.
    pub enabled: u64,
    /// Nanoseconds for which it had one.
    pub running: u64,
}

impl Reading {
    /// The estimate for the whole enabled time, or `None` if the event never ran.
    pub fn scaled(self) -> Option<u64> {
        let wide = u128::from(self.value) * u128::from(self.enabled.max(self.running));
        let estimate = wide.checked_div(self.running.into())?;
        Some(estimate.try_into().unwrap_or(u64::MAX))
    }

    /// What was added after `earlier`, a reading of the same event.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            value: self.value.saturating_sub(earlier.value),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }
}

impl core::ops::Add for Reading {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            value: self.value.saturating_add(other.value),
            enabled: self.enabled.saturating_add(other.enabled),
            running: self.running.saturating_add(other.running),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scaled(value: u64, enabled: u64, running: u64) -> Option<u64> {
        Reading {
            value,
            enabled,
            running,
        }
        .scaled()
    }

    /// Each event is scaled by its own times, and a product past 64 bits does not wrap.
    #[test]
    fn scales_by_its_own_times() {
        assert_eq!(scaled(100, 1000, 500), Some(200));
        assert_eq!(scaled(100, 1000, 250), Some(400));
        assert_eq!(
            scaled(30_000_000_000, 10_000_000_000, 5_000_000_000),
            Some(60_000_000_000)
        );
    }

    /// An event that never ran has no value, rather than zero or a spike.
    #[test]
    fn never_running_is_absent() {
        assert_eq!(scaled(0, 1000, 0), None);
        assert_eq!(scaled(0, 0, 0), None);
    }
}
