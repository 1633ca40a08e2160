//! CPU numbers, and lists of them in the kernel's notation.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::error::Refusal;

/// A logical CPU's number. The numbers of a machine need not be consecutive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Cpu(pub u32);

impl Cpu {
    /// One more than the highest number that a kernel can be built for.
    pub(crate) const LIMIT: u32 = 8192;

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A set of CPUs, written as in `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuSet(BTreeSet<Cpu>);

impl CpuSet {
    /// The CPUs in rising order.
    pub fn iter(&self) -> impl Iterator<Item = Cpu> + '_ {
        self.0.iter().copied()
    }

    /// Whether `cpu` is in the set.
    pub fn contains(&self, cpu: Cpu) -> bool {
        self.0.contains(&cpu)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The length of an array that has a place for each of these CPUs by its number.
    pub(crate) fn span(&self) -> usize {
        self.0.last().map_or(0, |cpu| cpu.index() + 1)
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }
}

impl FromIterator<Cpu> for CpuSet {
    fn from_iter<I: IntoIterator<Item = Cpu>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl FromStr for CpuSet {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let refuse = |rule: String| {
            let subject = format!("CPU list {:?}", text.trim());
            Refusal::new(subject, rule, "write numbers and ranges, as in 0-3,8")
        };
        let number = |word: &str| match word.trim().parse() {
            Ok(number) if number < Cpu::LIMIT => Ok(number),
            _ => Err(refuse(format!(
                "{word:?} is not a number below {}",
                Cpu::LIMIT
            ))),
        };
        let mut cpus = BTreeSet::new();
        let parts = text
            .split(',')
            .map(|part| part.trim_matches(|c: char| c.is_whitespace() || c == '\0'));
        for part in parts.filter(|part| !part.is_empty()) {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last) = (number(first)?, number(last)?);
            if first > last {
                return Err(refuse(format!("the range {part} runs backwards")));
            }
            cpus.extend((first..=last).map(Cpu));
        }
        Ok(Self(cpus))
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus: Vec<Cpu> = self.iter().collect();
        let mut separator = "";
        for run in cpus.chunk_by(|a, b| a.0 + 1 == b.0) {
            match run {
                [first, .., last] => write!(f, "{separator}{first}-{last}")?,
                [only] => write!(f, "{separator}{only}")?,
                [] => {}
            }
            separator = ",";
        }
        Ok(())
    }
}
