//! Which guests the tests ask for.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context as _, Result};
use clap::ValueEnum as _;

use crate::vm::{Machine, Series};

/// A machine and a kernel. It displays as `run_on!` spells it, such as `zen4_6_12`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub machine: Machine,
    pub kernel: Series,
}

impl Place {
    fn all() -> impl Iterator<Item = Self> {
        let with_each_kernel = |&machine| Series::ALL.map(|kernel| Self { machine, kernel });
        Machine::value_variants().iter().flat_map(with_each_kernel)
    }

    /// Where the tests run that a test program's `--list` prints.
    pub fn of_tests(list: &str) -> Result<BTreeSet<Self>> {
        let mut places = BTreeSet::new();
        let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
        for name in names.filter(|name| !name.starts_with("host::")) {
            match name.split_once("::on::") {
                Some((_, wanted)) => {
                    let place = Self::all().find(|place| place.to_string() == wanted);
                    places.insert(place.with_context(|| format!("{name}: no such guest"))?);
                }
                None => places.extend(Self::all().filter(|place| place.machine == Machine::Plain)),
            }
        }
        Ok(places)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernel = self.kernel.name().replace('.', "_");
        write!(f, "{}_{kernel}", self.machine.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(list: &str) -> Vec<String> {
        let places = Place::of_tests(list).unwrap();
        places.iter().map(Place::to_string).collect()
    }

    /// Only the guests that are named boot. A test that names none takes both plain ones.
    #[test]
    fn tests_choose_their_guests() {
        let named = "a::b::on::spr_6_1: test\nhost::c: test\n\n2 tests, 0 benchmarks";
        assert_eq!(places(named), ["spr_6_1"]);
        assert_eq!(places("a::b: test"), ["plain_6_1", "plain_6_12"]);
        assert!(Place::of_tests("a::b::on::zen5_6_1: test").is_err());
    }
}
