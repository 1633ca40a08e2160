//! All the events that have a name, for `pmu list` and for near matches.

use serde::Serialize;

use super::generic::Generic;
use super::tables::{Code, Tables};
use super::{Event, alias, extra_reg, tracepoint};
use crate::diagnostic::{Diagnostic, DiagnosticKind};
use crate::error::Refusal;
use crate::machine::{Machine, PmuKind};

/// Where a name comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NameOrigin {
    Hardware,
    Cache,
    Software,
    /// A PMU's own alias in sysfs.
    Kernel,
    Vendor,
    Tracepoint,
}

/// One named event. It serializes as an entry of `pmu list --json`.
#[derive(Clone, Debug, Serialize)]
pub struct Listing {
    /// As `-e` takes it.
    pub name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    pub source: NameOrigin,
    /// The PMU, or the family of uncore boxes.
    pub pmu: String,
    /// Whether the machine has that PMU.
    pub available: bool,
    /// Why it is refused although its PMU is there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The PMU's terms.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub encoding: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub unit: String,
    pub deprecated: bool,
}

impl Listing {
    fn new(name: String, source: NameOrigin, pmu: &str) -> Self {
        Self {
            name,
            aliases: Vec::new(),
            source,
            pmu: pmu.to_owned(),
            available: true,
            refused: None,
            description: String::new(),
            encoding: String::new(),
            unit: String::new(),
            deprecated: false,
        }
    }

    /// Its names, without the PMU around a kernel alias.
    pub(super) fn short_names(&self) -> impl Iterator<Item = &str> {
        let name = self.name.split('/').nth(1).unwrap_or(&self.name);
        self.aliases
            .iter()
            .map(String::as_str)
            .chain([name])
            .filter(|name| !name.is_empty())
    }

    /// Whether a pattern of `pmu list` asks for no event, so that none need be loaded.
    pub fn only_metrics(pattern: &str) -> bool {
        kind_named(&pattern.trim().to_lowercase()).is_some_and(<[_]>::is_empty)
    }

    /// The test for a pattern of `pmu list`: perf's word for a kind of event, a glob of names, or
    /// words that must all be in the names or the description.
    pub fn filter(pattern: &str) -> Box<dyn Fn(&Self) -> bool> {
        let pattern = pattern.trim().to_lowercase();
        if let Some(sources) = kind_named(&pattern) {
            return Box::new(|event| sources.contains(&event.source));
        }
        let matches = matcher(&pattern);
        Box::new(move |event| {
            let names = [&*event.name].into_iter().chain(event.short_names());
            matches(&Vec::from_iter(names), &event.description)
        })
    }
}

/// The sources that perf's word for a kind stands for. Metrics are no events, and so have none.
pub(super) fn kind_named(word: &str) -> Option<&'static [NameOrigin]> {
    Some(match word {
        "hw" | "hardware" => &[NameOrigin::Hardware],
        "sw" | "software" => &[NameOrigin::Software],
        "hwcache" => &[NameOrigin::Cache],
        "pmu" => &[NameOrigin::Kernel, NameOrigin::Vendor],
        "tracepoint" => &[NameOrigin::Tracepoint],
        "metric" | "metrics" | "metricgroup" => &[],
        _ => return None,
    })
}

/// The test of names and a description for a glob, or for words, in lower case.
pub(super) fn matcher(pattern: &str) -> impl Fn(&[&str], &str) -> bool + use<> {
    let glob = (pattern.contains(['*', '?', '['])).then(|| tracepoint::glob(pattern));
    let pattern = pattern.to_owned();
    move |names, description| match &glob {
        Some(glob) => names.iter().any(|name| glob(name)),
        None => {
            let text = format!("{} {description}", names.join(" ")).to_lowercase();
            pattern.split_whitespace().all(|word| text.contains(word))
        }
    }
}

/// Every name, source by source. A source that cannot be read adds to `warnings`.
pub fn all(machine: &Machine, tables: &Tables<'_>, warnings: &mut Vec<Diagnostic>) -> Vec<Listing> {
    let mut all: Vec<_> = generic(machine).collect();
    all.extend(kernel(machine, warnings));
    let absent = |cause| Diagnostic::new(DiagnosticKind::Event, cause);
    warnings.extend(tables.absence().map(absent));
    let mut leave_out = |refusal| warnings.push(left_out(refusal));
    for found in tables.all(true).map_err(&mut leave_out).unwrap_or_default() {
        let (definition, pmus) = (found.definition, found.pmus(&machine.pmus));
        let pmu = pmus.first().map_or_else(
            || found.pmu_name(),
            |pmu| match pmu.kind {
                PmuKind::Core => pmu.name.clone(),
                _ => pmu.family().to_owned(),
            },
        );
        let spell = |(term, value): &(&str, u64)| format!("{term}={value:#x}");
        let refusal = |pmu| {
            let mut event = Event::blank(&definition.name, pmu);
            let encoded = definition.apply(&mut event, "");
            extra_reg::choose_register(machine, &mut event);
            encoded
                .and_then(|()| extra_reg::check(machine, "", &event))
                .err()
        };
        all.push(Listing {
            available: !pmus.is_empty(),
            refused: pmus.first().and_then(refusal).map(|refusal| refusal.rule),
            description: definition.description.clone(),
            encoding: match &definition.code {
                Code::Terms(terms) => terms.iter().map(spell).collect::<Vec<_>>().join(","),
                Code::Alias(alias) => alias.clone(),
                Code::Unusable(_) => String::new(),
            },
            deprecated: definition.deprecated,
            ..Listing::new(definition.name.clone(), NameOrigin::Vendor, &pmu)
        });
    }
    let tracepoints = machine.tracepoints(|_| true, |_| true);
    // A copy of another machine's sysfs is not expected to have them.
    let tracepoints = tracepoints.map_err(|refusal| machine.is_live().then(|| leave_out(refusal)));
    for (system, name) in tracepoints.unwrap_or_default() {
        all.push(Listing::new(
            format!("{system}:{name}"),
            NameOrigin::Tracepoint,
            "tracepoint",
        ));
    }
    all
}

fn left_out(Refusal { subject, rule, fix }: Refusal) -> Diagnostic {
    Diagnostic::new(DiagnosticKind::Event, format!("left out {subject}: {rule}")).fix(fix)
}

fn generic(machine: &Machine) -> impl Iterator<Item = Listing> {
    Generic::all().filter_map(|(mut names, description)| {
        let name = names.remove(0);
        let generic = Generic::named(&name)?;
        let source = match generic {
            Generic::Software(_) | Generic::Timing(_) => NameOrigin::Software,
            Generic::Cache(_) => NameOrigin::Cache,
            _ => NameOrigin::Hardware,
        };
        let pmus = generic.pmus(machine);
        let event = generic.on(machine, pmus.first()?, &name);
        let is_unsupported = |pmu| generic.on(machine, pmu, &name).unsupported;
        let refused = pmus
            .iter()
            .all(is_unsupported)
            .then(|| "this processor has no such event".into());
        let pmus: Vec<_> = pmus.iter().map(|pmu| &*pmu.name).collect();
        Some(Listing {
            aliases: names,
            refused,
            available: !event.pmu.is_missing(),
            description,
            unit: event.unit.name,
            ..Listing::new(name, source, &pmus.join(","))
        })
    })
}

fn kernel(machine: &Machine, warnings: &mut Vec<Diagnostic>) -> Vec<Listing> {
    let mut all: Vec<Listing> = Vec::new();
    for pmu in &machine.pmus {
        let family = if pmu.kind == PmuKind::Core {
            &pmu.name
        } else {
            pmu.family()
        };
        if pmu.kind.is_ibs() {
            let description = "AMD's instruction-based sampling".to_owned();
            all.push(Listing {
                description,
                ..Listing::new(format!("{family}//"), NameOrigin::Kernel, family)
            });
        }
        for alias in pmu.aliases() {
            let name = format!("{family}/{alias}/");
            if all.iter().any(|listed| listed.name == name) {
                continue;
            }
            let encoding = pmu
                .event_file(alias)
                .and_then(Result::ok)
                .unwrap_or_default();
            let mut event = Event::blank(&name, pmu);
            match alias::apply(&mut event, &name, alias, &[]) {
                Err(refusal) if !encoding.contains("=?") => {
                    warnings.push(left_out(refusal));
                }
                _ => all.push(Listing {
                    encoding,
                    unit: event.unit.name,
                    ..Listing::new(name, NameOrigin::Kernel, family)
                }),
            }
        }
    }
    all
}
