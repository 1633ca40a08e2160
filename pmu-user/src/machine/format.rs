//! Where a term's value goes, as a file of a PMU's `format` folder says.

use std::str::FromStr;

/// One of the `config` words of `perf_event_attr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    Config,
    Config1,
    Config2,
}

/// Some bits of a register, as in `config:0-7,32-35`. A value fills them from low to high.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub register: Register,
    pub mask: u64,
}

impl Field {
    /// The largest value that fits.
    pub fn max(self) -> u64 {
        u64::MAX.unbounded_shr(self.mask.count_zeros())
    }

    /// `value` spread over the field's bits, or `None` if it is too wide.
    pub fn spread(self, value: u64) -> Option<u64> {
        let positions = (0..u64::BITS).filter(|position| self.mask >> position & 1 == 1);
        let bits = positions
            .enumerate()
            .map(|(bit, position)| (value >> bit & 1) << position);
        (value <= self.max()).then(|| bits.sum())
    }
}

impl FromStr for Field {
    type Err = ();

    /// A bare register, such as `config1`, is all of its bits.
    fn from_str(text: &str) -> Result<Self, ()> {
        let (register, ranges) = text.split_once(':').unwrap_or((text, "0-63"));
        let register = match register {
            "config" => Register::Config,
            "config1" => Register::Config1,
            "config2" => Register::Config2,
            _ => return Err(()),
        };
        let position = |word: &str| {
            word.trim()
                .parse::<u32>()
                .ok()
                .filter(|bit| *bit < u64::BITS)
                .ok_or(())
        };
        let mut mask = 0;
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            mask |= (u64::MAX << position(low)?) & (u64::MAX >> (63 - position(high)?));
        }
        Ok(Self { register, mask })
    }
}
