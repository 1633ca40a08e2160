//! Saves the parts of sysfs that describe a machine's events, and what sysfs does not tell.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use super::{Machine, Measurements};
use crate::error::{During, Refusal, Result};

/// The file that holds the measurements, under the id of their processor.
const MEASUREMENTS: &str = "counters.json";

/// Each folder's pattern, with those of the files that are kept from it.
const KEPT: [(&str, &str); 7] = [
    (
        "bus/event_source/devices/*",
        "type cpus cpumask alias format/* events/* caps/*",
    ),
    (
        "devices/system/cpu",
        "online present possible modalias smt/active",
    ),
    (
        "devices/system/cpu/cpu[0-9]*",
        "topology/*_id topology/thread_siblings_list cache/index*/id cache/index*/shared_cpu_list \
         regs/identification/midr_el1",
    ),
    ("devices/system/node/node[0-9]*", "cpulist"),
    ("class/dmi/id", "sys_vendor"),
    ("firmware/devicetree/base", "compatible"),
    ("kernel/tracing/events/*/*", "id"),
];

/// Describes `machine` in `dir`, which must be new or empty.
pub fn save(machine: &Machine, measured: &Measurements, dir: &Path) -> Result<()> {
    if fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some()) {
        let subject = format!("--snapshot {}", dir.display());
        let rule = "the folder is not empty, and two machines must not be mixed";
        return Err(Refusal::new(subject, rule, "name a new folder").into());
    }
    let write = |file: &Path, content: &[u8]| {
        let path = dir.join(file);
        let made = path.parent().map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| fs::write(&path, content))
            .during(format_args!("write {}", path.display()))
    };
    for (folder, files) in KEPT {
        let pattern = |file| format!("{}/{folder}/{file}", machine.sysfs.display());
        let paths = files
            .split_whitespace()
            .flat_map(|file| glob::glob(&pattern(file)));
        for path in paths.flatten().flatten() {
            // What this user cannot read is just as absent from a plan made here.
            if let (Ok(content), Ok(file)) = (fs::read(&path), path.strip_prefix(&machine.sysfs)) {
                write(file, &content)?;
            }
        }
    }
    let measured = serde_json::json!({ machine.cpu_id.to_string(): measured });
    for (file, text) in [
        ("cpuid", machine.cpu_id.to_string()),
        ("nmi_watchdog", u8::from(machine.nmi_watchdog).to_string()),
        (MEASUREMENTS, measured.to_string()),
    ] {
        write(Path::new(file), format!("{text}\n").as_bytes())?;
    }
    Ok(())
}

/// The measurements in the snapshot that `machine` was read from, if they are of its processor.
pub fn measurements(machine: &Machine) -> Result<Measurements> {
    let path = machine.sysfs.join(MEASUREMENTS);
    let parse = |text: Vec<u8>| Ok(serde_json::from_slice(&text)?);
    let mut saved: BTreeMap<String, Measurements> = match fs::read(&path).and_then(parse) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => BTreeMap::new(),
        saved => saved.during(format_args!("read {}", path.display()))?,
    };
    Ok(saved
        .remove(&machine.cpu_id.to_string())
        .unwrap_or_default())
}
