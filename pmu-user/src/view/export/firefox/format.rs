//! A "processed profile" of version 55.

use std::io::{self, Write};

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;
use serde_json::{Value, json};

use super::tables::{Column, Elapsed, FrameIndex, Series, StackSample, StackTable};
use crate::record::{Pid, Tid};

/// Its position among the profile's categories.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Category {
    User = 1,
    Kernel = 2,
}

/// What is said of the whole profile.
pub struct Meta {
    pub product: String,
    pub system: String,
    pub interval: Elapsed,
    /// Since the Unix epoch.
    pub start: Elapsed,
}

pub struct Process {
    pub pid: Pid,
    pub name: String,
    pub start: Elapsed,
    /// Never empty.
    pub threads: Vec<Thread>,
    pub counters: Vec<Counter>,
}

pub struct Counter {
    pub name: String,
    pub description: String,
    pub amounts: Series<f64>,
}

/// A track of samples.
pub struct Thread {
    pub tid: Tid,
    pub name: String,
    /// A main thread's track takes the process's name.
    pub is_main: bool,
    pub start: Elapsed,
    /// Each is a function of its own.
    frames: IndexSet<(String, Category), FxBuildHasher>,
    pub stacks: StackTable,
    pub samples: Series<StackSample>,
    pub markers: Vec<Marker>,
}

pub struct Marker {
    pub text: String,
    pub start: Elapsed,
    pub end: Option<Elapsed>,
}

impl Thread {
    pub fn new(tid: Tid, start: Elapsed, is_main: bool) -> Self {
        Self {
            tid,
            name: String::new(),
            is_main,
            start,
            frames: IndexSet::default(),
            stacks: StackTable::default(),
            samples: Series(Vec::new()),
            markers: Vec::new(),
        }
    }

    pub fn frame(&mut self, name: String, category: Category) -> FrameIndex {
        FrameIndex(self.frames.insert_full((name, category)).0 as u32)
    }

    /// All but its stacks and samples. The strings are the frames' names, then the markers'.
    fn describe(&self, process: &Process, [pid, tid]: [&str; 2]) -> Value {
        let (frames, markers) = (self.frames.len(), self.markers.iter());
        let all = |value: Value| vec![value; frames];
        let (nulls, zeros, positions) = (all(Value::Null), all(0.into()), Column(0..frames));
        let names = self.frames.iter().map(|(name, _)| name);
        json!({
            "name": if self.is_main { &process.name } else { &self.name },
            "isMainThread": self.is_main, "tid": tid, "registerTime": self.start, "unregisterTime": null,
            "pid": pid, "processName": process.name, "processType": "default",
            "processStartupTime": process.start, "processShutdownTime": null,
            "showMarkersInTimeline": !self.markers.is_empty(), "pausedRanges": [],
            "stringArray": Column(names.chain(markers.clone().map(|marker| &marker.text))),
            "frameTable": {
                "length": frames, "func": positions, "address": all((-1).into()), "inlineDepth": zeros,
                "category": Column(self.frames.iter().map(|&(_, category)| category as u8)), "subcategory": zeros,
                "nativeSymbol": nulls, "innerWindowID": zeros, "line": nulls, "column": nulls,
            },
            "funcTable": {
                "length": frames, "name": positions, "resource": all((-1).into()),
                "isJS": all(false.into()), "relevantForJS": all(false.into()),
                "fileName": nulls, "lineNumber": nulls, "columnNumber": nulls,
            },
            "markers": {
                "length": markers.len(), "name": Column(frames..frames + markers.len()),
                "category": vec![0; markers.len()], "data": vec![json!({"type": "pmu"}); markers.len()],
                "startTime": Column(markers.clone().map(|marker| marker.start)),
                "endTime": Column(markers.clone().map(|marker| marker.end.unwrap_or_default())),
                "phase": Column(markers.clone().map(|marker| u8::from(marker.end.is_some()))),
            },
            "nativeSymbols": {"length": 0, "address": [], "functionSize": [], "libIndex": [], "name": []},
            "resourceTable": {"length": 0, "lib": [], "name": [], "host": [], "type": []},
        })
    }
}

impl Meta {
    fn describe(&self) -> Value {
        let categories = [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange")]
            .map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]}));
        let meta = json!({
            "version": 24, "preprocessedProfileVersion": 55, "processType": 0, "debug": false,
            "product": self.product, "oscpu": self.system, "interval": self.interval, "startTime": self.start,
            "categories": categories, "pausedRanges": [],
            "symbolicated": true, "usesOnlyOneStackType": true, "sourceCodeIsNotOnSearchfox": true,
            "extensions": {"length": 0, "baseURL": [], "id": [], "name": []},
            "sampleUnits": {"eventDelay": "ms", "threadCPUDelta": "µs", "time": "ms"},
            "markerSchema": [{"name": "pmu", "display": ["marker-chart", "marker-table"], "fields": []}],
        });
        json!({"meta": meta, "libs": [], "pages": [], "profilerOverhead": []})
    }
}

#[derive(Serialize)]
struct ProfileJson<'a, T> {
    #[serde(flatten)]
    about: Value,
    threads: T,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    counters: Vec<CounterJson<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ThreadJson<'a> {
    #[serde(flatten)]
    about: Value,
    samples: &'a Series<StackSample>,
    stack_table: &'a StackTable,
}

#[derive(Serialize)]
struct CounterJson<'a> {
    #[serde(flatten)]
    about: Value,
    samples: &'a Series<f64>,
}

/// Ids must differ, so one in its second use becomes `ID.1`.
fn unique(uses: &mut FxHashMap<u32, u32>, id: u32) -> String {
    match *uses.entry(id).and_modify(|uses| *uses += 1).or_default() {
        0 => id.to_string(),
        earlier => format!("{id}.{earlier}"),
    }
}

pub fn write(meta: &Meta, mut processes: Vec<Process>, out: impl Write) -> io::Result<()> {
    processes.sort_by_key(|process| process.start);
    for process in &mut processes {
        (process.threads).sort_by_key(|thread| (!thread.is_main, thread.start));
        (process.threads.iter_mut()).for_each(|thread| thread.samples.sort());
        (process.counters.iter_mut()).for_each(|counter| counter.amounts.sort());
    }
    let (mut pids, mut tids) = (FxHashMap::default(), FxHashMap::default());
    let (mut threads, mut counters) = (Vec::new(), Vec::new());
    for process in &processes {
        let pid = unique(&mut pids, process.pid.0);
        counters.extend(process.counters.iter().map(|counter| CounterJson {
            about: json!({
                "category": "PMU", "name": counter.name, "description": counter.description,
                "pid": pid, "mainThreadIndex": threads.len(),
            }),
            samples: &counter.amounts,
        }));
        for thread in &process.threads {
            let tid = unique(&mut tids, thread.tid.0);
            threads.push((process, thread, pid.clone(), tid));
        }
    }
    let threads = threads
        .iter()
        .map(|(process, thread, pid, tid)| ThreadJson {
            about: thread.describe(process, [pid, tid]),
            samples: &thread.samples,
            stack_table: &thread.stacks,
        });
    let profile = ProfileJson {
        about: meta.describe(),
        threads: Column(threads),
        counters,
    };
    crate::view::json::write(out, &profile)
}
