//! perf's `-j` objects, with the status of each count.

use std::io::{self, Write};
use std::time::Duration;

use serde::Serializer;
use serde_json::{Value, json};

use super::line::{CountLine, label};
use crate::capture::count::AggrId;
use crate::view::json::Escaping;

pub fn write(out: &mut impl Write, line: &CountLine, runs: usize) -> io::Result<()> {
    let (total, count) = (line.total, &line.total.count);
    let mut keys = place_keys(line.time, &line.row.part);
    keys.extend(line.cpus().map(|cpus| ("aggregate-number", json!(cpus))));
    keys.push(("counter-value", json!(line.value(6))));
    keys.push(("unit", json!(total.event().unit.name)));
    keys.push(("event", json!(total.name)));
    keys.extend((line.row.cgroup.as_deref()).map(|cgroup| ("cgroup", json!(cgroup))));
    keys.extend((total.mean).map(|mean| ("variance", json!(mean.percent()))));
    keys.push(("event-runtime", json!(count.running_ns)));
    keys.push(("pcnt-running", json!(line.percent_running())));
    if let Some(ratio) = &line.ratio {
        keys.push(("metric-value", json!(ratio.value)));
        keys.push(("metric-unit", json!(ratio.unit)));
    }
    keys.push(("status", json!(count.status.to_string())));
    keys.extend((count.reason.as_deref()).map(|reason| ("reason", json!(reason))));
    keys.push(("gap-ns", json!(count.gap_ns)));
    keys.extend(total.mean.map(|_| ("runs", json!(runs))));
    write_object(out, keys)
}

/// The keys that say when and where.
pub fn place_keys(time: Option<Duration>, part: &AggrId) -> Vec<(&'static str, Value)> {
    let mut keys = Vec::from_iter(time.map(|time| ("interval", json!(time.as_secs_f64()))));
    keys.extend(match part {
        AggrId::Cpu(cpu) => Some(("cpu", json!(cpu.to_string()))),
        part => label(part).map(|(key, name)| (key, json!(name))),
    });
    keys
}

pub fn write_object(out: &mut impl Write, keys: Vec<(&str, Value)>) -> io::Result<()> {
    serde_json::Serializer::with_formatter(&mut *out, Spaced).collect_map(keys)?;
    writeln!(out)
}

/// perf's spacing, which scripts that use `grep` or `awk` rely on.
struct Spaced;

impl serde_json::ser::Formatter for Spaced {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        Escaping.write_string_fragment(out, text)
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b" : ")
    }
}
