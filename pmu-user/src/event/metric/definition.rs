//! A metric as text, before any machine has been asked for its events.

use std::collections::BTreeMap;

use serde::Serialize;

/// Who wrote a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    User,
    Vendor,
    BuiltIn,
}

/// A named formula.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    pub origin: Origin,
    pub description: String,
    pub groups: Vec<String>,
    pub formula: String,
    /// The formula that each short name stands for, or why it cannot be had.
    pub aliases: BTreeMap<String, Result<String, String>>,
    /// Applies to the value that is shown, and not where another metric uses this one.
    pub scale: f64,
    pub unit: String,
}

impl Definition {
    pub fn new(name: &str, origin: Origin, formula: &str) -> Self {
        Self {
            name: name.to_owned(),
            origin,
            description: String::new(),
            groups: Vec::new(),
            formula: formula.to_owned(),
            aliases: BTreeMap::new(),
            scale: 1.0,
            unit: String::new(),
        }
    }

    pub fn is_called(&self, name: &str) -> bool {
        same_name(&self.name, name)
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| same_name(own, group))
    }
}

/// Letter case does not matter, nor does the `tma_` that perf puts before Intel's names.
fn same_name(own: &str, typed: &str) -> bool {
    let short = typed
        .split_at_checked(4)
        .filter(|(start, _)| start.eq_ignore_ascii_case("tma_"));
    own.eq_ignore_ascii_case(typed) || short.is_some_and(|(_, rest)| own.eq_ignore_ascii_case(rest))
}
