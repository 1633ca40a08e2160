//! pprof: for each thread and stack, the samples, each event's periods and each counter's sum.

mod proto;
mod tables;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::UNIX_EPOCH;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use rustc_hash::FxHashMap;

use super::{Exporter, Named};
use crate::record::{EventIndex, EventInfo, Header, Summary, Task, Time};
use crate::symbols::{Name, Resolver};
use crate::view::{Grouped, totals};
use proto::{Label, ValueType};
use tables::Tables;

/// What samples are labelled with.
type Labels = (EventIndex, Option<Task>, Option<Name>);

/// Sums samples by labels and stack.
pub struct Pprof<'a, W> {
    header: &'a Header,
    out: W,
    tables: Tables,
    locations: Vec<u64>,
    /// Positions in `rows`.
    stacks: FxHashMap<Labels, FxHashMap<Vec<u64>, usize>>,
    rows: Vec<Row>,
    /// For each counter, the samples that had no value for it.
    absent: Vec<u64>,
    span: Option<(Time, Time)>,
}

struct Row {
    labels: Labels,
    locations: Vec<u64>,
    samples: i64,
    period: i64,
    counters: Vec<i64>,
}

impl<'a, W> Pprof<'a, W> {
    pub fn new(header: &'a Header, out: W) -> Self {
        Self {
            header,
            out,
            tables: Tables::new(),
            locations: Vec::new(),
            stacks: FxHashMap::default(),
            rows: Vec::new(),
            absent: vec![0; header.counters.len()],
            span: None,
        }
    }

    fn describe_values(&mut self, events: &[&EventInfo]) {
        let tables = &mut self.tables;
        let mut value_type = |name, unit| ValueType {
            name: tables.string(name),
            unit: tables.string(unit),
        };
        let mut types = vec![value_type("samples", "count")];
        types.extend(
            events
                .iter()
                .copied()
                .chain(&self.header.counters)
                .map(|event| {
                    value_type(
                        &event.name,
                        if event.encoding.is_clock() {
                            "nanoseconds"
                        } else {
                            "count"
                        },
                    )
                }),
        );
        let main = types[events.len().min(1)];
        let profile = &mut tables.profile;
        (
            profile.sample_types,
            profile.period_type,
            profile.default_sample_type,
        ) = (types, Some(main), main.name);
    }

    fn describe_run(&mut self, summary: &Summary) {
        let host = &self.header.host;
        let mut comments = vec![totals(summary)];
        if !host.name.is_empty() {
            comments.push(format!("host {}, CPU {}", host.name, host.cpu_id));
        }
        let absent = self
            .header
            .counters
            .iter()
            .zip(&self.absent)
            .filter(|&(_, &count)| count > 0);
        comments.extend(absent.map(|(counter, &count)| {
            format!("{} is absent from {} samples", counter.name, Grouped(count))
        }));
        self.tables.profile.comments = comments
            .iter()
            .map(|text| self.tables.string(text))
            .collect();
        if let Some((first, last)) = self.span {
            let start = host
                .wall_time(first)
                .and_then(|start| start.duration_since(UNIX_EPOCH).ok());
            self.tables.profile.time_nanos = start.map_or(0, |start| start.as_nanos() as u64);
            self.tables.profile.duration_nanos = last.0 - first.0;
        }
    }

    /// Numbers are given as text: pprof takes a numeric label of 0 for none, and scales the rest.
    fn labels(&mut self, resolver: &Resolver, (event, task, comm): Labels) -> Vec<Label> {
        let texts = [
            (
                "event",
                self.header
                    .events
                    .get(event.0)
                    .map(|event| event.name.clone()),
            ),
            ("comm", comm.map(|name| resolver.text(name).to_owned())),
            ("pid", task.map(|task| task.pid.0.to_string())),
            ("tid", task.map(|task| task.tid.0.to_string())),
        ];
        let label = |(key, text): (_, Option<String>)| {
            Some(Label {
                text: self.tables.string(&text?),
                key: self.tables.string(key),
            })
        };
        texts.into_iter().filter_map(label).collect()
    }
}

impl<W: Write> Exporter for Pprof<'_, W> {
    fn sample(&mut self, resolver: &mut Resolver, named: &Named) -> io::Result<()> {
        let sample = named.sample;
        let addresses = named
            .stack
            .split_inclusive(|site| !resolver.frame(site.frame).inlined);
        self.locations.clear();
        self.locations
            .extend(addresses.map(|sites| self.tables.location(resolver, sites)));
        let labels = (sample.event, sample.task, named.comm);
        let stacks = self.stacks.entry(labels).or_default();
        let position = stacks.get(&self.locations).copied().unwrap_or_else(|| {
            let (locations, counters) = (self.locations.clone(), vec![0; self.absent.len()]);
            stacks.insert(locations.clone(), self.rows.len());
            self.rows.push(Row {
                labels,
                locations,
                samples: 0,
                period: 0,
                counters,
            });
            self.rows.len() - 1
        });
        let row = &mut self.rows[position];
        row.samples += 1;
        row.period = row
            .period
            .saturating_add_unsigned(sample.period.unwrap_or(1));
        for ((sum, absent), delta) in row
            .counters
            .iter_mut()
            .zip(&mut self.absent)
            .zip(&sample.counters)
        {
            match *delta {
                Ok(delta) => *sum = sum.saturating_add_unsigned(delta),
                Err(_) => *absent += 1,
            }
        }
        if let Some(time) = sample.time {
            self.span = Some(self.span.map_or((time, time), |(first, last)| {
                (first.min(time), last.max(time))
            }));
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, resolver: &Resolver, summary: &Summary) -> io::Result<()> {
        let sampled: BTreeSet<_> = self.stacks.keys().map(|&(event, ..)| event.0).collect();
        let events = self.header.events.iter().enumerate();
        let (indices, events): (Vec<_>, Vec<_>) =
            events.filter(|(index, _)| sampled.contains(index)).unzip();
        self.describe_values(&events);
        self.describe_run(summary);
        for row in std::mem::take(&mut self.rows) {
            let periods = indices.iter().map(|&index| {
                if index == row.labels.0.0 {
                    row.period
                } else {
                    0
                }
            });
            let values = [row.samples]
                .into_iter()
                .chain(periods)
                .chain(row.counters)
                .collect();
            let labels = self.labels(resolver, row.labels);
            self.tables.profile.samples.push(proto::Sample {
                locations: row.locations,
                values,
                labels,
            });
        }
        self.tables.put_program_first();
        let mut gzip = GzEncoder::new(self.out, Compression::default());
        gzip.write_all(&self.tables.profile.encode_to_vec())?;
        gzip.finish()?.flush()
    }
}
