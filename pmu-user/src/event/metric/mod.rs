//! Metrics: formulas over counts. They are built in, come from vendor tables, or are the user's.

mod builtin;
mod definition;
mod expr;
mod files;
mod grammar;
mod grouping;
mod library;
mod listing;
mod resolve;
mod rows;

use self::expr::{Expr, Outcome};
pub use self::library::Library;
pub use self::listing::MetricListing;
pub use self::resolve::Fact;
use self::resolve::Input;
use super::{Catalog, Entry, Group};
use crate::error::Result;
use crate::machine::Machine;

/// The metrics of `lists`, one for each use of `-M`. Their events are added to `groups`.
pub fn select(
    machine: &Machine,
    catalog: &Catalog,
    lists: &[String],
    groups: &mut Vec<Group>,
) -> Result<Vec<Metric>> {
    if lists.is_empty() {
        return Ok(Vec::new());
    }
    let events = groups.iter().flat_map(|group| &group.events);
    let first = Entry(events.map(|event| event.entry.0 + 1).max().unwrap_or(0));
    let selection = Library::new(machine, catalog)?.select(lists, first)?;
    groups.extend(selection.groups);
    Ok(selection.metrics)
}

/// The metrics that were asked for, and the groups that count their events.
struct Selection {
    metrics: Vec<Metric>,
    groups: Vec<Group>,
}

/// A metric on one machine.
#[derive(Clone, Debug)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    /// Or the cause that this machine cannot have it.
    pub formula: Result<Formula, String>,
}

/// How a metric follows from counts.
#[derive(Clone, Debug)]
pub struct Formula {
    tree: Expr<Input>,
    scale: f64,
    /// Its events, with their names.
    pub inputs: Vec<(Entry, String)>,
}

impl Formula {
    /// The value, given that of each event in its own unit.
    pub fn evaluate(
        &self,
        mut count: impl FnMut(Entry, &str) -> Outcome,
        fact: impl Fn(Fact) -> f64,
    ) -> Outcome {
        let value = self.tree.evaluate(&mut |input| match *input {
            Input::Count(position) => {
                let (entry, name) = &self.inputs[position];
                count(*entry, name)
            }
            Input::Fact(which) => Ok(fact(which)),
        })?;
        expr::Operator::Multiply.apply(value, self.scale)
    }
}
