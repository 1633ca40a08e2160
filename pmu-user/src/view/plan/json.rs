//! The JSON form of a plan.

use std::collections::BTreeMap;
use std::io;

use serde::Serialize;

use super::PlanView;
use crate::machine::Cpu;
use crate::plan::opened_on;
use crate::view::json::{Diagnostics, write_line};

#[derive(Serialize)]
struct Document<'a> {
    events: Vec<Entry<'a>>,
    #[serde(flatten)]
    diagnostics: Diagnostics,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    pmu: &'a str,
    #[serde(rename = "type")]
    type_id: u32,
    config: String,
    config1: String,
    config2: String,
    cpus: &'a [Cpu],
    group: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    counter: Option<String>,
    coverage: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    read: bool,
}

impl PlanView<'_> {
    /// Writes one object on one line.
    pub fn write_json(&self, out: impl io::Write) -> io::Result<()> {
        let mut cpus: BTreeMap<&str, Vec<Cpu>> = BTreeMap::new();
        for event in self.groups().flat_map(|numbered| &numbered.group.events) {
            cpus.entry(&event.pmu.name).or_insert_with(|| {
                opened_on(self.machine, &event.pmu, self.cpus)
                    .iter()
                    .collect()
            });
        }
        let mut events = Vec::new();
        for numbered in self.groups() {
            let group = numbered.group;
            for (event, counter) in group.events.iter().zip(&group.counters) {
                let entry = Entry {
                    name: &event.name,
                    pmu: &event.pmu.name,
                    type_id: event.encoding.type_id,
                    config: format!("{:#x}", event.encoding.config),
                    config1: format!("{:#x}", event.encoding.config1),
                    config2: format!("{:#x}", event.encoding.config2),
                    cpus: &cpus[event.pmu.name.as_str()],
                    group: numbered.number,
                    counter: counter.map(|counter| counter.to_string()),
                    coverage: group.coverage,
                    reason: group.shortfall.as_ref().map(ToString::to_string),
                    read: numbered.is_read,
                };
                events.push((event.entry, entry));
            }
        }
        events.sort_by_key(|(typed_at, _)| *typed_at);
        let document = Document {
            events: events.into_iter().map(|(_, entry)| entry).collect(),
            diagnostics: self.plan.diagnostics_on(self.cpus).into(),
        };
        write_line(out, &document)
    }
}
