//! Reads the vendor's metric files.

use serde::Deserialize;

use super::definition::Definition;
use super::vendor::VendorMetric;
use crate::error::Result;
use crate::event::Catalog;
use crate::event::tables::read_json;
use crate::machine::Machine;

#[derive(Deserialize)]
#[serde(untagged, expecting = "it is not a list of metrics")]
enum File {
    Perf(Vec<VendorMetric>),
    Intel {
        #[serde(rename = "Metrics")]
        metrics: Vec<VendorMetric>,
    },
}

/// The vendor's metrics for this machine; none if it has no tables.
pub fn load(machine: &Machine, catalog: &Catalog) -> Result<Vec<Definition>> {
    let mut definitions = Vec::new();
    for path in catalog.metric_files()? {
        let (File::Perf(rows) | File::Intel { metrics: rows }) = read_json(&path)?;
        // Intel ends the name of a hybrid processor's file with the kind of core.
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let small = stem.contains("mont_");
        let pmu = machine.pmu(if small { "cpu_atom" } else { "cpu_core" });
        let pmu = pmu.map(|pmu| pmu.name.as_str());
        definitions.extend(rows.into_iter().filter_map(|row| row.definition(pmu)));
    }
    // A metric may be in both of Intel's formats. Its own has the groups, so that one leads.
    definitions.sort_by_key(|definition| definition.aliases.is_empty());
    Ok(definitions)
}
