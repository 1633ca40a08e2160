//! Every event name that a machine knows.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::sync::Arc;

use perf_event_open_sys::bindings as abi;

use super::generic::Generic;
use super::syntax::{self, Item, Spec, Term};
use super::{Encoding, Entry, Event, Group, Grouping, alias, group, memory, modifiers, terms};
use crate::error::{Refusal, Result};
use crate::machine::{Machine, Pmu, PmuKind};

/// The most events in the lists of one call, once globs are expanded.
const MAX_ENTRIES: usize = 16_384;

/// Resolves event lists for one machine. Vendor tables are loaded when a name first needs them.
pub struct Catalog<'m> {
    machine: &'m Machine,
    next_entry: Cell<usize>,
    warnings: RefCell<Vec<String>>,
}

/// One entry of a list: an event on each PMU that it expands to.
type Expansion = Vec<Event>;

impl<'m> Catalog<'m> {
    /// `events_dir` replaces the user's cache as the place of the vendor tables.
    pub fn new(machine: &'m Machine, _events_dir: Option<&Path>) -> Self {
        Self {
            machine,
            next_entry: Cell::new(0),
            warnings: RefCell::default(),
        }
    }

    /// Encodes event lists, one for each use of `-e`. No group that it returns spans PMUs
    /// because of hybrid cores or uncore boxes: such a group is repeated for each.
    /// Entries are numbered from 0 in each call.
    pub fn parse(&self, lists: &[impl AsRef<str>]) -> Result<Vec<Group>> {
        self.next_entry.set(0);
        let mut groups = Vec::new();
        for list in lists {
            for item in syntax::list(list.as_ref())? {
                groups.extend(self.item(&item)?);
            }
        }
        Ok(groups)
    }

    /// Warnings about what has been parsed so far.
    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }

    fn item(&self, item: &Item<'_>) -> Result<Vec<Group>> {
        let shared = item.group.unwrap_or_default();
        let (mut members, mut all_letters) = (Vec::new(), shared.to_owned());
        for spec in &item.specs {
            let (expansions, own) = self.spec(spec)?;
            let letters = format!("{own}{}{shared}", spec.letters);
            let modifiers = modifiers::parse(spec.text, &letters)?;
            all_letters += &letters;
            for mut events in expansions {
                let entry = self.new_entry()?;
                for event in &mut events {
                    (event.entry, event.modifiers) = (entry, modifiers);
                    self.warnings.borrow_mut().extend(memory::check(event)?);
                }
                members.push(events);
            }
        }
        if item.group.is_none() {
            let alone = |events| group::repeat(vec![events], Grouping::Loose, false);
            return Ok(members.into_iter().flat_map(alone).collect());
        }
        let grouping = if all_letters.contains('W') {
            Grouping::Weak
        } else {
            Grouping::Strict
        };
        let mut groups = group::repeat(members, grouping, all_letters.contains('S'));
        // The kernel takes these two from the leader, and refuses them on a member.
        for group in &mut groups {
            let pinned = group.events.iter().any(|event| event.modifiers.pinned);
            let exclusive = group.events.iter().any(|event| event.modifiers.exclusive);
            for (position, event) in group.events.iter_mut().enumerate() {
                event.modifiers.pinned = pinned && position == 0;
                event.modifiers.exclusive = exclusive && position == 0;
            }
        }
        Ok(groups)
    }

    fn new_entry(&self) -> Result<Entry, Refusal> {
        let entry = self.next_entry.replace(self.next_entry.get() + 1);
        if entry == MAX_ENTRIES {
            let rule = format!("it has more than {MAX_ENTRIES} events");
            return Err(Refusal::new("the event list", rule, "name fewer events"));
        }
        Ok(Entry(entry))
    }

    /// What a spec stands for, and the modifier letters in its head.
    fn spec<'a>(&self, spec: &Spec<'a>) -> Result<(Vec<Expansion>, &'a str)> {
        let given = spec.terms.as_deref().unwrap_or_default();
        let called = |pmu: &&Arc<Pmu>| spec.terms.is_some() && pmu.is_called(spec.head);
        let pmus: Vec<_> = self.machine.pmus.iter().filter(called).cloned().collect();
        if !pmus.is_empty() {
            return Ok((vec![self.on_pmus(spec, &pmus, given)?], ""));
        }
        let (name, rest) = spec.head.split_once(':').unwrap_or((spec.head, ""));
        let (mut expansions, letters) = match self.named(spec, name, &self.machine.pmus)? {
            events if !events.is_empty() => (vec![events], rest),
            _ if modifiers::are_letters(rest) => return Err(self.unknown(spec, name).into()),
            _ => {
                let (tracepoint, letters) = rest.split_once(':').unwrap_or((rest, ""));
                (self.tracepoints(spec, name, tracepoint)?, letters)
            }
        };
        for event in expansions.iter_mut().flatten() {
            for term in given {
                terms::apply(event, spec.text, *term)?;
            }
        }
        Ok((expansions, letters))
    }

    /// `pmu/terms/`, where one bare term may name an event.
    fn on_pmus(&self, spec: &Spec<'_>, pmus: &[Arc<Pmu>], given: &[Term<'_>]) -> Result<Expansion> {
        let is_name = |term: &&Term<'_>| {
            let is_term = pmus.iter().any(|pmu| terms::is_known(pmu, term.name));
            term.value.is_none() && !is_term && !terms::is_unsupported(term.name)
        };
        let name = given.iter().find(is_name);
        let mut events = match name {
            Some(term) => match self.named(spec, term.name, pmus)? {
                events if events.is_empty() => return Err(self.unknown(spec, term.name).into()),
                events => events,
            },
            None => pmus.iter().map(|pmu| blank(spec, pmu)).collect(),
        };
        for event in &mut events {
            for term in given.iter().filter(|term| Some(*term) != name) {
                terms::apply(event, spec.text, *term)?;
            }
        }
        Ok(events)
    }

    /// The event `name` on each of `pmus` that has it.
    fn named(&self, spec: &Spec<'_>, name: &str, pmus: &[Arc<Pmu>]) -> Result<Expansion> {
        let anywhere = std::ptr::eq(pmus, &*self.machine.pmus);
        if let Some(generic) = Generic::named(name) {
            let events = self.generic(spec, generic, pmus, anywhere);
            if !events.is_empty() {
                return Ok(events);
            }
        }
        let mut events = Vec::new();
        for pmu in pmus {
            if let Some(alias) = alias::find(pmu, name) {
                let mut event = blank(spec, pmu);
                alias::apply(
                    &mut event,
                    spec.text,
                    alias,
                    spec.terms.as_deref().unwrap_or_default(),
                )?;
                events.push(event);
            } else if memory::is_ibs(pmu) && pmu.name.eq_ignore_ascii_case(name) {
                events.push(blank(spec, pmu));
            }
        }
        Ok(events)
    }

    fn generic(
        &self,
        spec: &Spec<'_>,
        generic: Generic,
        pmus: &[Arc<Pmu>],
        anywhere: bool,
    ) -> Expansion {
        let (kind, name, type_id) = match generic {
            Generic::Software(_) => (PmuKind::Software, "software", abi::PERF_TYPE_SOFTWARE),
            _ => (PmuKind::Core, "cpu", abi::PERF_TYPE_RAW),
        };
        let any_kind = matches!(generic, Generic::Raw(_)) && !anywhere;
        let mut pmus: Vec<_> = pmus
            .iter()
            .filter(|pmu| any_kind || pmu.kind == kind)
            .cloned()
            .collect();
        if pmus.is_empty() && anywhere {
            pmus.push(Arc::new(Pmu::new(name, type_id, kind, None)));
        }
        let hybrid = self.machine.core_pmus().count() > 1;
        let on = |pmu: &Arc<Pmu>| {
            let which = if hybrid {
                u64::from(pmu.type_id) << 32
            } else {
                0
            };
            let mut event = blank(spec, pmu);
            (event.encoding.type_id, event.encoding.config) = match generic {
                Generic::Hardware(id) => (abi::PERF_TYPE_HARDWARE, which | id),
                Generic::Cache(id) => (abi::PERF_TYPE_HW_CACHE, which | id),
                Generic::Software(id) | Generic::Raw(id) => (pmu.type_id, id),
            };
            if generic.is_clock() {
                (event.unit.name, event.unit.scale) = ("msec".into(), 1e-6);
            }
            event
        };
        pmus.iter().map(on).collect()
    }

    fn tracepoints(&self, spec: &Spec<'_>, system: &str, name: &str) -> Result<Vec<Expansion>> {
        let options = glob::MatchOptions {
            case_sensitive: false,
            ..Default::default()
        };
        let matcher = |pattern| {
            let glob = glob::Pattern::new(pattern);
            move |text: &str| {
                glob.as_ref()
                    .is_ok_and(|glob| glob.matches_with(text, options))
            }
        };
        let found = self.machine.tracepoints(matcher(system), matcher(name));
        let found = found.map_err(|refusal| Refusal {
            subject: spec.text.into(),
            ..refusal
        })?;
        if found.is_empty() {
            return Err(self.unknown(spec, spec.head).into());
        }
        let pmu = Arc::new(Pmu::new(
            "tracepoint",
            abi::PERF_TYPE_TRACEPOINT,
            PmuKind::Tracepoint,
            None,
        ));
        let suffix = spec
            .text
            .get(system.len() + 1 + name.len()..)
            .unwrap_or_default();
        let event = |(system, name): &(String, String)| {
            let mut event = blank(spec, &pmu);
            event.name = format!("{system}:{name}{suffix}");
            event.encoding.config = self.machine.tracepoint_id(system, name)?;
            event.tracepoint = Some((system.clone(), name.clone()));
            Ok(vec![event])
        };
        found.iter().map(event).collect()
    }

    fn unknown(&self, spec: &Spec<'_>, name: &str) -> Refusal {
        if memory::lacks_ibs(self.machine, name) {
            return memory::missing_ibs(self.machine, spec.text);
        }
        let rule = format!("this machine has no event or PMU called {name}");
        Refusal::new(spec.text, rule, "search with `pmu list PATTERN`")
    }
}

fn blank(spec: &Spec<'_>, pmu: &Arc<Pmu>) -> Event {
    let encoding = Encoding {
        type_id: pmu.type_id,
        ..Encoding::default()
    };
    Event::new(spec.text, pmu, encoding)
}
