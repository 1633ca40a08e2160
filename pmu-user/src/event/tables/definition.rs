//! A vendor's event, in the same form whichever layout it came from.

use crate::error::Refusal;
use crate::event::syntax::Term;
use crate::event::{Event, TableConstraint, Unit, alias, terms};
use crate::machine::Pmu;

/// The term that holds an offcore response register's value.
pub const OFFCORE_TERM: &str = "offcore_rsp";

/// How a table's event is encoded.
#[derive(Clone, Debug, PartialEq)]
pub enum Code {
    /// Values for the PMU's terms.
    Terms(Vec<(&'static str, u64)>),
    /// A free-running counter, which only the kernel's alias can number.
    Alias(String),
    /// Why the table's row cannot be used.
    Unusable(String),
}

/// One event of a vendor's table.
#[derive(Clone, Debug, PartialEq)]
pub struct VendorEvent {
    pub name: String,
    pub description: String,
    /// The names that its uncore PMU has in different kernels. Empty for a core event.
    pub boxes: Vec<String>,
    pub code: Code,
    pub constraint: TableConstraint,
    /// A filter register that the table names, but gives no value for.
    pub open_filter: Option<String>,
    pub deprecated: bool,
}

impl VendorEvent {
    /// The value of an offcore event's response register.
    pub fn offcore_value(&self) -> Option<u64> {
        let Code::Terms(values) = &self.code else {
            return None;
        };
        values
            .iter()
            .find(|(term, _)| *term == OFFCORE_TERM)
            .map(|(_, value)| *value)
    }

    /// Makes `event` this event on its PMU.
    pub fn apply(&self, event: &mut Event, subject: &str) -> Result<(), Refusal> {
        let pmu = event.pmu.clone();
        let refuse = |rule: String, fix: &str| Err(Refusal::new(subject, rule, fix));
        let newer_kernel = "use a kernel that has it; a guest may be denied it too";
        event.constraint = self.constraint;
        match &self.code {
            Code::Unusable(rule) => refuse(rule.clone(), "give its code, as in PMU/event=0x3c/"),
            Code::Alias(name) if alias::find(&pmu, name).is_none() => {
                refuse(format!("{} has no counter {name}", pmu.name), newer_kernel)
            }
            Code::Alias(name) => {
                alias::apply(event, subject, name, &[])?;
                // The vendor's formulas expect the plain count.
                event.unit = Unit::default();
                Ok(())
            }
            Code::Terms(values) => values.iter().try_for_each(|&(term, value)| {
                let Some((name, value)) = as_known_to(&pmu, term, value) else {
                    return refuse(
                        format!("it needs the term {term}, which {} lacks", pmu.name),
                        newer_kernel,
                    );
                };
                let value = format!("{value:#x}");
                terms::apply(
                    event,
                    subject,
                    Term {
                        name,
                        value: Some(&value),
                    },
                )
            }),
        }
    }
}

/// Uncore drivers do not agree on what to call a term.
fn as_known_to(pmu: &Pmu, term: &'static str, value: u64) -> Option<(&'static str, u64)> {
    let others: &[_] = match term {
        "cmask" => &[("thresh", value), ("threshold", value)],
        // Older power units use only the unit mask's top two bits.
        "umask" if value & 0x3f == 0 => &[("occ_sel", value >> 6)],
        _ => &[],
    };
    let own = [(term, value)];
    own.iter()
        .chain(others)
        .copied()
        .find(|(name, _)| terms::is_known(pmu, name))
}
