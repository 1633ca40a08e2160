//! Arm's tables: a file for each core, which names its own CPU id.

use serde::Deserialize;

use super::definition::{Code, VendorEvent};
use crate::event::{TableConstraint, syntax};

/// The part of a table, or of an entry in Arm's list of cores, that tells which core it is.
#[derive(Deserialize)]
pub struct Core {
    #[serde(default)]
    cpuid: String,
    #[serde(default)]
    pub name: String,
}

impl Core {
    /// Arm's id is the MIDR's implementer and part number, side by side.
    pub fn is(&self, midr: u64) -> bool {
        syntax::number(&self.cpuid) == Some((midr >> 24 & 0xff) << 12 | (midr >> 4 & 0xfff))
    }
}

#[derive(Deserialize)]
struct Table {
    events: Vec<ArmEvent>,
}

#[derive(Deserialize)]
struct ArmEvent {
    name: Option<String>,
    code: Option<u64>,
    #[serde(default)]
    description: String,
}

/// The events of a table. One without a name can be had only by its code.
pub fn parse(text: &str) -> serde_json::Result<Vec<VendorEvent>> {
    let definition = |row: ArmEvent| {
        Some(VendorEvent {
            name: row.name?,
            description: row.description,
            boxes: Vec::new(),
            code: match row.code {
                Some(code) => Code::Terms(vec![("event", code)]),
                None => Code::Unusable("it is a trace signal, which the PMU cannot count".into()),
            },
            constraint: TableConstraint::default(),
            open_filter: None,
            deprecated: false,
        })
    };
    let table: Table = serde_json::from_str(text)?;
    Ok(table.events.into_iter().filter_map(definition).collect())
}
