//! Every metric that a machine knows, and the events that they name.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use super::builtin;
use super::definition::Definition;
use crate::error::{Error, Result};
use crate::event::{Catalog, Event, ListIndex};
use crate::machine::Machine;

/// What one event name expands to, or why it cannot be used.
type Lookup = Result<Rc<[Event]>, String>;

/// The user's metrics, the vendor's and the built-in ones, in that order of precedence.
pub struct MetricCatalog<'a> {
    pub(super) machine: &'a Machine,
    catalog: &'a Catalog<'a>,
    pub(super) definitions: Vec<Definition>,
    events: RefCell<HashMap<String, Lookup>>,
    smt: OnceCell<bool>,
}

impl<'a> MetricCatalog<'a> {
    pub fn new(machine: &'a Machine, catalog: &'a Catalog<'a>) -> Result<Self> {
        let mut definitions = super::files::load(machine, catalog)?;
        definitions.extend(builtin::all(machine));
        Ok(Self {
            machine,
            catalog,
            definitions,
            events: RefCell::default(),
            smt: OnceCell::new(),
        })
    }

    pub(super) fn definitions_of<'s>(&'s self, name: &str) -> impl Iterator<Item = &'s Definition> {
        self.definitions
            .iter()
            .filter(move |definition| definition.is_called(name))
    }

    /// Whether `name` is a metric, an event or the one constant that has no `#`.
    pub(super) fn knows(&self, name: &str) -> bool {
        name.eq_ignore_ascii_case("duration_time")
            || self.definitions_of(name).next().is_some()
            || self.event(name).is_ok()
    }

    pub(super) fn has_event(&self, name: &str) -> bool {
        self.event(name)
            .is_ok_and(|events| events.iter().any(Event::exists))
    }

    /// The event on each PMU that counts it.
    pub(super) fn event(&self, name: &str) -> Lookup {
        let look_up = || match self.catalog.parse(&[name]) {
            Ok(groups) => {
                let events: Rc<[_]> = groups.into_iter().flat_map(|group| group.events).collect();
                let single = events.iter().all(|event| event.entry == ListIndex(0));
                single
                    .then_some(events)
                    .ok_or(format!("{name} stands for several events"))
            }
            Err(Error::Refused(refusal)) => Err(format!("{}: {}", refusal.subject, refusal.rule)),
            Err(error) => Err(format!("{name}: {error}")),
        };
        let mut known = self.events.borrow_mut();
        known.entry(name.to_owned()).or_insert_with(look_up).clone()
    }

    pub(super) fn smt(&self) -> bool {
        *self.smt.get_or_init(|| self.machine.smt())
    }
}
