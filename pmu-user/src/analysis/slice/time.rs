//! `--time`: ranges on the recording's clock, from its start, or in percent of its length.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use crate::record::Time;

const SECOND: u64 = 1_000_000_000;
const FORMS: &str = "write START,STOP in seconds, +START,+STOP from the first sample, \
    10%/2 for the second tenth, or 20%-50%";

/// Makes the times of a first and a last sample hold `time`.
pub fn widen(span: &mut Option<(Time, Time)>, time: Time) {
    let (first, last) = span.unwrap_or((time, time));
    *span = Some((first.min(time), last.max(time)));
}

/// One end of a range.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bound {
    Open,
    Clock(u64),
    AfterFirstSample(u64),
    /// Of the time from the first sample to the last.
    Fraction(f64),
}

/// Ranges of time, as they were written.
#[derive(Clone, Debug)]
pub struct TimeSlice {
    text: String,
    ranges: Vec<[Bound; 2]>,
}

impl TimeSlice {
    /// Counts all seconds from the first sample.
    pub fn make_relative(&mut self) {
        for bound in self.ranges.as_flattened_mut() {
            if let Bound::Clock(nanoseconds) = *bound {
                *bound = Bound::AfterFirstSample(nanoseconds);
            }
        }
        self.text += " --reltime";
    }

    /// Whether [`Self::resolve`] needs the time of the first sample.
    pub fn needs_first(&self) -> bool {
        let is_absolute = |bound: &Bound| matches!(bound, Bound::Open | Bound::Clock(_));
        !self.ranges.as_flattened().iter().all(is_absolute)
    }

    /// Likewise for the last.
    pub fn needs_last(&self) -> bool {
        matches!(self.ranges[0][0], Bound::Fraction(_))
    }

    /// The ranges in order and without overlaps, for samples from `first` to `last`.
    pub fn resolve(&self, (first, last): (Time, Time)) -> Vec<Range<u64>> {
        // As in perf, a range in seconds holds its end, and one in percent does not.
        let place = |bound, is_end: bool| match bound {
            Bound::Open if is_end => u64::MAX,
            Bound::Clock(time) => time.saturating_add(is_end.into()),
            Bound::AfterFirstSample(time) => {
                (first.0.saturating_add(time)).saturating_add(is_end.into())
            }
            // The outer parts also get the losses and gaps that lie beyond the samples.
            Bound::Open | Bound::Fraction(0.0) => 0,
            Bound::Fraction(1.0..) => u64::MAX,
            Bound::Fraction(part) => {
                let length = last.0.saturating_sub(first.0) as f64;
                first.0.saturating_add((part * length).round() as u64)
            }
        };
        let ranges = self.ranges.iter();
        let mut ranges = Vec::from_iter(ranges.map(|&[a, b]| place(a, false)..place(b, true)));
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        ranges
    }
}

impl fmt::Display for TimeSlice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for TimeSlice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ranges = match text.contains('%') {
            true => text.split(',').map(percent_range).collect(),
            false => second_ranges(text),
        };
        let ranges: Vec<_> = ranges.ok_or(FORMS)?;
        for range in &ranges {
            match *range {
                [_, Bound::Fraction(end)] if end > 1.0 + 1e-9 => return Err("it goes beyond 100%"),
                [Bound::Fraction(a), Bound::Fraction(b)] if a > b => {}
                [Bound::Clock(a), Bound::Clock(b)] if a > b => {}
                [Bound::AfterFirstSample(a), Bound::AfterFirstSample(b)] if a > b => {}
                [Bound::Clock(_), Bound::AfterFirstSample(_)]
                | [Bound::AfterFirstSample(_), Bound::Clock(_)] => {
                    return Err("put a + before both ends of a range, or before neither");
                }
                _ => continue,
            }
            return Err("a range ends before it starts");
        }
        let text = text.trim().to_owned();
        Ok(Self { text, ranges })
    }
}

/// `10%/2`, `10%` for the first such part, or `20%-50%`.
fn percent_range(text: &str) -> Option<[Bound; 2]> {
    let fraction = |text: &str| {
        let percent: f64 = text.trim().strip_suffix('%')?.trim().parse().ok()?;
        (percent >= 0.0).then_some(percent / 100.0)
    };
    if let Some((start, end)) = text.split_once('-') {
        return Some([fraction(start)?, fraction(end)?].map(Bound::Fraction));
    }
    let (size, number) = text.split_once('/').unwrap_or((text, "1"));
    let size = fraction(size).filter(|&size| size > 0.0)?;
    let number: u32 = number.trim().parse().ok()?;
    Some([number.checked_sub(1)?, number].map(|parts| Bound::Fraction(size * f64::from(parts))))
}

/// `A,B C,D`. The first and the last may be left out.
fn second_ranges(text: &str) -> Option<Vec<[Bound; 2]>> {
    let [first, between @ .., last] = &Vec::from_iter(text.split(',').map(str::trim))[..] else {
        return None;
    };
    let mut bounds = vec![seconds(first)?];
    for pair in between {
        let (end, start) = pair.split_once(char::is_whitespace)?;
        bounds.extend([seconds(end)?, seconds(start.trim())?]);
    }
    bounds.push(seconds(last)?);
    Some(bounds.as_chunks().0.to_vec())
}

/// A float would lose the last digits of a long uptime.
fn seconds(text: &str) -> Option<Bound> {
    if text.is_empty() {
        return Some(Bound::Open);
    }
    let relative = text.strip_prefix('+');
    let number = relative.unwrap_or(text);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || fraction.len() > 9 || !digits.bytes().all(|c| c.is_ascii_digit()) {
        return None;
    }
    let scale = SECOND / 10_u64.pow(fraction.len() as u32);
    let nanoseconds = digits.parse::<u64>().ok()?.checked_mul(scale)?;
    Some(match relative {
        Some(_) => Bound::AfterFirstSample(nanoseconds),
        None => Bound::Clock(nanoseconds),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each form gives perf's range, in a recording from 100 s to 110 s.
    #[test]
    fn each_form_is_read() {
        const S: u64 = SECOND;
        let cases: [(&str, &[[u64; 2]]); 8] = [
            ("101.5,102.000000007", &[[101 * S + S / 2, 102 * S + 8]]),
            (" ,1  3 , \r\n", &[[0, S + 1], [3 * S, u64::MAX]]),
            ("1,5 2,3", &[[S, 5 * S + 1]]),
            ("+.5,+2", &[[100 * S + S / 2, 102 * S + 1]]),
            ("10%", &[[0, 101 * S]]),
            ("10%/3, 10%/2", &[[101 * S, 103 * S]]),
            ("10%/10", &[[109 * S, u64::MAX]]),
            ("20% - 55%", &[[102 * S, 105 * S + S / 2]]),
        ];
        for (text, expected) in cases {
            let slice: TimeSlice = text.parse().unwrap();
            let ranges = slice.resolve((Time(100 * S), Time(110 * S))).into_iter();
            let ranges = Vec::from_iter(ranges.map(|range| [range.start, range.end]));
            assert_eq!(ranges, expected, "{text}");
        }
    }

    /// What is ambiguous, backwards or out of range is refused.
    #[test]
    fn mistakes_are_refused() {
        let texts =
            "|5|2,1|1,+2|1,2,3|1.0123456789,|99999999999,|-1,|.,|0%|10%/0|10%/11|9%-1%|nan%|1,5%";
        for text in texts.split('|') {
            assert!(text.parse::<TimeSlice>().is_err(), "{text}");
        }
    }
}
