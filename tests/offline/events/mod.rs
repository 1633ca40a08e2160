//! Event names and their encodings, as `pmu plan` and `pmu list` show them.

mod fetch;
mod list;
mod offcore;
mod oracles;
mod syntax;
mod tables;

use std::path::{Path, PathBuf};
use std::process::Command;

use pmu_tests::{Run, Sysfs};
use serde_json::Value;

/// A machine, and the folder of its vendor's tables.
struct Setup {
    sysfs: Sysfs,
    tables: PathBuf,
}

/// An event's PMU, `config` and `config1`.
type Encoded = (String, u64, u64);

impl Setup {
    fn new(sysfs: Sysfs, tables: &Path) -> Self {
        Self {
            sysfs,
            tables: tables.to_owned(),
        }
    }

    /// The tables' folder is the machine's own, and is empty until a test writes to it.
    fn bare(sysfs: Sysfs) -> Self {
        let tables = sysfs.path().join("tables");
        Self { sysfs, tables }
    }

    fn pmu(&self, words: &str) -> Command {
        let mut command = self.sysfs.pmu(words);
        command.arg("--events-dir").arg(&self.tables);
        command
    }

    #[track_caller]
    fn plan(&self, events: &str) -> Value {
        self.pmu("plan --json")
            .arg("-e")
            .arg(events)
            .succeeds()
            .json()
    }

    #[track_caller]
    fn encoded(&self, events: &str) -> Vec<Encoded> {
        entries(&self.plan(events)).iter().map(encoding).collect()
    }

    #[track_caller]
    fn encodes(&self, events: &str, expected: &[(&str, u64, u64)]) {
        let encoded = self.encoded(events);
        let encoded: Vec<_> = encoded.iter().map(|(pmu, a, b)| (&**pmu, *a, *b)).collect();
        assert!(
            encoded == expected,
            "{events}: {encoded:x?}, not {expected:x?}"
        );
    }

    #[track_caller]
    fn refuses(&self, events: &str, says: &str) {
        let ran = self.pmu("plan").arg("-e").arg(events).exits(2);
        assert!(
            ran.stderr.contains(says) && ran.stderr.contains("fix: "),
            "no {says:?} in {ran}"
        );
    }

    #[track_caller]
    fn warns(&self, events: &str, says: &str) {
        let warnings = self.plan(events)["warnings"].to_string();
        assert!(warnings.contains(says), "no {says:?} in {warnings}");
    }

    #[track_caller]
    fn listed(&self, pattern: &str) -> Vec<Value> {
        entries(&self.pmu("list --json").words(pattern).succeeds().json()).to_vec()
    }

    fn vendor_events(&self) -> Vec<Value> {
        let mut events = self.listed("pmu");
        events.retain(|event| event["source"] == "vendor");
        events
    }
}

fn entries(output: &Value) -> &[Value] {
    output["events"].as_array().expect("events")
}

fn text<'v>(event: &'v Value, key: &str) -> &'v str {
    event[key].as_str().unwrap_or_default()
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).expect("a hex number")
}

fn encoding(event: &Value) -> Encoded {
    (
        text(event, "pmu").to_owned(),
        hex(text(event, "config")),
        hex(text(event, "config1")),
    )
}

/// A Sapphire Rapids machine with three made-up events in Intel's layout.
fn with_small_table() -> Setup {
    let setup = Setup::bare(Sysfs::sapphire_rapids(4));
    setup.sysfs.write("tables/mapfile.csv", SMALL_MAPFILE);
    setup.sysfs.write("tables/X/core.json", SMALL_TABLE);
    setup
}

const SMALL_MAPFILE: &str = "Family-model,Version,Filename,EventType
GenuineIntel-6-8F-[0-3],V1,/Y/core.json,core
GenuineIntel-6-8F-[4-9],V1,/X/core.json,core";

const SMALL_TABLE: &str = r#"{"Header": {}, "Events": [
 {"EventName": "WIDGETS.STALLED", "EventCode": "0xA3", "UMask": "0x04", "CounterMask": "4",
  "Counter": "0,1,2,3", "BriefDescription": "Cycles without a \u001b[2J gadget"},
 {"EventName": "OCR.READ.NEAR", "EventCode": "0x2A,0x2B", "UMask": "0x01",
  "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001"},
 {"EventName": "OCR.WRITE.FAR", "EventCode": "0x2A,0x2B", "UMask": "0x01",
  "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x400002"}]}"#;
