//! The metrics in vendor tables: perf's format, which AMD uses, and that of Intel's perfmon.

use serde::Deserialize;

use super::definition::{Definition, Origin};
use super::grammar::scale_and_unit;

/// One metric in either format. perf's files mix events in, which have no `MetricName`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct VendorMetric {
    metric_name: String,
    brief_description: String,
    metric_group: String,
    // perf's format.
    metric_expr: String,
    scale_unit: String,
    // Intel's.
    formula: String,
    events: Vec<Alias>,
    constants: Vec<Alias>,
    unit_of_measure: String,
    category: String,
    level: u32,
    parent_category: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Alias {
    name: String,
    alias: String,
}

impl VendorMetric {
    /// `pmu` is the kind of core that a hybrid machine's table is for.
    pub fn definition(self, pmu: Option<&str>) -> Option<Definition> {
        if self.metric_name.is_empty() {
            return None;
        }
        let groups = self.metric_group.split(';').map(str::trim);
        let mut groups: Vec<_> = groups
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect();
        let topdown = self.category == "TMA";
        let in_tree = !["Info_", "Bottleneck_"]
            .iter()
            .any(|kind| self.metric_name.starts_with(kind));
        let amd_level = groups
            .iter()
            .find_map(|group| group.strip_prefix("PipelineL")?.parse().ok());
        if let Some(level) = amd_level.or((topdown && in_tree).then_some(self.level)) {
            groups.push(format!("TopdownL{level}"));
            groups.extend((level == 1).then(|| "topdown".into()));
        }
        if !self.parent_category.is_empty() {
            groups.push(format!("{}_group", self.parent_category));
        }
        let (scale, unit) = match self.unit_of_measure.as_str() {
            "" => scale_and_unit(&self.scale_unit),
            "percent" => (1.0, "%"),
            unit => (1.0, unit),
        };
        let events = self
            .events
            .iter()
            .map(|of| (of.alias.clone(), event(&of.name, pmu)));
        let constants = self.constants.iter();
        let constants = constants.map(|of| (of.alias.clone(), Ok(constant(&of.name, topdown))));
        let formula = match self.formula.is_empty() {
            true => with_second_filter(&self.metric_expr),
            false => in_our_grammar(&self.formula, &self.events),
        };
        Some(Definition {
            description: self.brief_description,
            groups,
            aliases: events.chain(constants).collect(),
            scale,
            unit: unit.to_owned(),
            ..Definition::new(&self.metric_name, Origin::Vendor, &formula)
        })
    }
}

/// One of Intel's formulas, without the forms that only its own tools know.
fn in_our_grammar(formula: &str, events: &[Alias]) -> String {
    let mut formula = formula.replace("> =", ">=").replace("< =", "<=");
    for Alias { name, alias } in events {
        // The branch for a latency that was not measured has a typical cost in its place.
        if name.ends_with(":retire_latency") {
            formula = formula.replace(&format!("( {alias} >= 0 )"), "0");
        }
        formula = formula.replace(
            &format!(" {alias}[0]"),
            &format!(" ({})", one_box(alias, name)),
        );
    }
    formula
}

/// The mean of an uncore event's boxes in all dies, which for a clock is the count of any one.
fn one_box(sum: &str, name: &str) -> String {
    format!("{sum} / source_count({name}) / #num_dies")
}

/// Skylake's formulas give `config1` the value of the CHA's second filter, which the kernel takes
/// from its upper half. As written they would count every opcode.
fn with_second_filter(formula: &str) -> String {
    let parts = formula.split('@').map(|part| {
        let value = part.split_once("config1\\=0x").map(|(_, value)| value);
        let narrow = value.is_some_and(|value| u32::from_str_radix(value, 16).is_ok());
        let padding = if narrow && part.starts_with("UNC_CHA_TOR_") {
            "00000000"
        } else {
            ""
        };
        format!("{part}{padding}")
    });
    parts.collect::<Vec<_>>().join("@")
}

/// One of Intel's constants as a formula.
fn constant(name: &str, topdown: bool) -> String {
    match name {
        "HYPERTHREADING_ON" => "#smt_on",
        "THREADS_PER_CORE" => "1 + #smt_on",
        "DURATIONTIMEINSECONDS" => "duration_time",
        "DURATIONTIMEINMILLISECONDS" => "1000 * duration_time",
        // The topdown formulas use this name for the ticks of the whole interval.
        "SYSTEM_TSC_FREQ" if topdown => "#system_tsc_freq * duration_time",
        "SYSTEM_TSC_FREQ" => "#system_tsc_freq",
        "SOCKET_COUNT" => "#num_packages",
        "CORES_PER_SOCKET" => "#num_cores / #num_packages",
        "CHAS_PER_SOCKET" => "source_count(UNC_CHA_CLOCKTICKS)",
        "system.sockets[0].cpus.count * system.socket_count" => "#num_cpus_online",
        other => other,
    }
    .to_owned()
}

/// One of Intel's event names, such as `UOPS_RETIRED.MS:c1:e1`, as a formula.
fn event(text: &str, pmu: Option<&str>) -> Result<String, String> {
    if let Some(name) = text.strip_suffix(":one_unit") {
        return Ok(one_box(name, name));
    }
    let mut parts = text.split(':');
    let name = match parts.next().unwrap_or_default() {
        // The formulas take these in the hardware's units, of 61 and 15.6 microjoules.
        "UNC_PKG_ENERGY_STATUS" | "FREERUN_PKG_ENERGY_STATUS" => {
            return Ok("power@energy-pkg@ * 1e6 / 61".into());
        }
        "FREERUN_DRAM_ENERGY_STATUS" => return Ok("power@energy-ram@ * 1e6 / 15.6".into()),
        "TSC" => return Ok("msr@tsc@".into()),
        "TOPDOWN.SLOTS" => "slots",
        "PERF_METRICS.RETIRING" => "topdown-retiring",
        "PERF_METRICS.BAD_SPECULATION" => "topdown-bad-spec",
        "PERF_METRICS.FRONTEND_BOUND" => "topdown-fe-bound",
        "PERF_METRICS.BACKEND_BOUND" => "topdown-be-bound",
        "PERF_METRICS.HEAVY_OPERATIONS" => "topdown-heavy-ops",
        "PERF_METRICS.BRANCH_MISPREDICTS" => "topdown-br-mispredict",
        "PERF_METRICS.FETCH_LATENCY" => "topdown-fetch-lat",
        "PERF_METRICS.MEMORY_BOUND" => "topdown-mem-bound",
        name => name,
    };
    let uncore = name.starts_with("UNC_");
    let (mut terms, mut letters) = (Vec::new(), "");
    for part in parts {
        let (key, value) = part.split_once('=').unwrap_or_else(|| {
            part.split_at(
                part.find(|c: char| c.is_ascii_digit())
                    .unwrap_or(part.len()),
            )
        });
        match key {
            "perf_metrics" => {}
            "SUP" | "sup" => letters = "k",
            "USER" | "user" => letters = "u",
            "c" if uncore && !name.starts_with("UNC_ARB_") => terms.push(format!("thresh={value}")),
            "c" => terms.push(format!("cmask={value}")),
            "e" => terms.push(format!("edge={value}")),
            "i" => terms.push(format!("inv={value}")),
            "u" => terms.push(format!("umask={value}")),
            "eq" => terms.push(format!("eq={value}")),
            "ocr_msr_val" => terms.push(format!("offcore_rsp={value}")),
            "opc" => terms.push(format!("filter_opc={value}")),
            "tid" => terms.push(format!("tid_en=1,filter_tid={value}")),
            "filter1" if value.starts_with("0x") => terms.push(format!("config1={value}00000000")),
            _ => return Err(format!("{text}: Intel's modifier {part} is not supported")),
        }
    }
    Ok(match pmu.filter(|_| !uncore) {
        Some(pmu) => {
            terms.insert(0, name.into());
            format!("{pmu}@{}@{letters}", terms.join(","))
        }
        None if !terms.is_empty() => format!("{name}@{}@{letters}", terms.join(",")),
        None if letters.is_empty() => name.into(),
        None => format!("{name}:{letters}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A client's arbiter calls its threshold `cmask`.
    #[test]
    fn a_threshold_has_its_boxs_name() {
        assert_eq!(event("UNC_ARB_X:c1", None), Ok("UNC_ARB_X@cmask=1@".into()));
        assert_eq!(
            event("UNC_CHA_X:c1", None),
            Ok("UNC_CHA_X@thresh=1@".into())
        );
    }

    /// A latency that is not measured takes the formula's other branch, and `[0]` is one box.
    #[test]
    fn intels_own_forms_are_rewritten() {
        let events = [("CLOCK", "a"), ("LOADS:retire_latency", "b")].map(|(name, alias)| Alias {
            name: name.into(),
            alias: alias.into(),
        });
        assert_eq!(
            in_our_grammar(
                "( b if ( b > = 0 ) else 7 ) / a[0] if ( a < = 0 ) else 1",
                &events
            ),
            "( b if 0 else 7 ) / (a / source_count(CLOCK) / #num_dies) if ( a <= 0 ) else 1"
        );
        assert_eq!(
            event("CLOCK:one_unit", None),
            Ok("CLOCK / source_count(CLOCK) / #num_dies".into())
        );
    }
}
