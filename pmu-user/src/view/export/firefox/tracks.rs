//! A track for each thread and counter, and markers for notices.

use std::io::{self, Write};
use std::time::UNIX_EPOCH;

use rustc_hash::FxHashMap;

use super::format::{self, Category, Counter, Marker, Meta, Process, Thread};
use super::tables::{Elapsed, FrameIndex, Series, StackSample};
use super::waits::WaitWeights;
use crate::event::Rate;
use crate::record::{
    EventIndex, EventInfo, Header, Pid, Record, Summary, Task, Tid, Time, UncoreReading,
};
use crate::symbols::{FrameId, Name, Resolver};
use crate::view::export::frame::frame_name;
use crate::view::export::samples::{NamedSample, SampleWriter};
use crate::view::notices::{Notice, totals};
use crate::view::text::UNKNOWN;

/// Holds what belongs to no process: uncore counters and notices. No real id is this large.
const MACHINE: u32 = i32::MAX as u32;

/// Builds the profile in memory, as the format demands.
pub struct Firefox<W> {
    header: Header,
    recordings: usize,
    out: W,
    meta: Meta,
    start: Start,
    processes: Vec<Process>,
    /// The positions there of this recording's.
    places: FxHashMap<Pid, usize>,
    /// By that position. Samples of different events must not add up, so each has tracks of its own.
    tracks: FxHashMap<(usize, Tid, EventIndex), Track>,
    machine: Process,
    /// By counter and domain: a position among the machine's counters, and the last reading.
    uncore: FxHashMap<(usize, u32), (usize, UncoreReading)>,
}

struct Track {
    /// Its position among the process's threads.
    thread: usize,
    name: Option<Name>,
    frames: FxHashMap<FrameId, FrameIndex>,
    waits: WaitWeights,
}

/// The time of a recording's first sample or notice.
#[derive(Default)]
struct Start(Option<Time>);

impl Start {
    /// What has no time is put at the start.
    fn until(&mut self, time: Option<Time>) -> Elapsed {
        self.0 = self.0.or(time.filter(|&time| time != Time(0)));
        let both = time.zip(self.0);
        Elapsed(both.map_or(0, |(time, start)| time.0.saturating_sub(start.0)))
    }
}

fn counter(name: String, unit: &str) -> Counter {
    Counter {
        description: format!("{name} {unit}").trim().into(),
        name,
        amounts: Series(Vec::new()),
    }
}

impl<W> Firefox<W> {
    pub fn new(header: &Header, out: W) -> Self {
        Self {
            header: Header::default(),
            recordings: 0,
            out,
            meta: Meta {
                product: String::new(),
                system: format!("Linux {}", header.host.kernel_release)
                    .trim()
                    .into(),
                interval: Elapsed(profile_interval(header).max(1)),
                start: Elapsed(0),
            },
            start: Start::default(),
            processes: Vec::new(),
            places: FxHashMap::default(),
            tracks: FxHashMap::default(),
            machine: Process {
                pid: Pid(MACHINE),
                name: "Machine".into(),
                start: Elapsed(0),
                threads: vec![Thread::new(Tid(MACHINE), Elapsed(0), true)],
                counters: Vec::new(),
            },
            uncore: FxHashMap::default(),
        }
    }

    /// A track takes differences, each at the time of its own reading.
    fn add_uncore(&mut self, reading: UncoreReading) -> Option<()> {
        let (time, counters) = (
            self.start.until(Some(reading.time)),
            &mut self.machine.counters,
        );
        let EventInfo { name, unit, .. } = self.header.uncore.get(reading.counter)?;
        let known = self.uncore.entry((reading.counter, reading.domain));
        let (track, last) = known.or_insert_with(|| {
            let mut track = counter(format!("{name} [{}]", reading.domain), &unit.name);
            track.amounts.0.push((time, 0.0));
            counters.push(track);
            (counters.len() - 1, reading)
        });
        if reading.time > last.time {
            let before = if unit.snapshot { 0 } else { last.total };
            let amount = reading.total.saturating_sub(before) as f64 * unit.scale;
            counters[*track].amounts.0.push((time, amount));
            *last = reading;
        }
        Some(())
    }

    /// The sample's process and its track there, which are added if they are new.
    fn track(
        &mut self,
        resolver: &Resolver,
        named: &NamedSample,
        now: Elapsed,
    ) -> (usize, Tid, EventIndex) {
        let (header, Task { pid, tid }) = (&self.header, named.sample.task.unwrap_or_default());
        let text = |name: Option<Name>| name.map_or(UNKNOWN, |name| resolver.text(name));
        let place = *self.places.entry(pid).or_insert_with(|| {
            let (tid, counters) = (Tid(pid.0), header.counters.iter());
            self.processes.push(Process {
                pid,
                name: text(resolver.comm(Task { pid, tid })).into(),
                start: now,
                threads: Vec::new(),
                counters: counters.map(|of| counter(of.name.clone(), "")).collect(),
            });
            self.processes.len() - 1
        });
        let (process, event) = (
            &mut self.processes[place],
            track_event(header, named.sample.event),
        );
        let has_several =
            (0..header.events.len()).any(|at| track_event(header, EventIndex(at)).0 > 0);
        let track = self.tracks.entry((place, tid, event)).or_insert_with(|| {
            // The process's name would leave no room for an event's.
            let is_main = pid.0 == tid.0 && !has_several;
            process.threads.push(Thread::new(tid, now, is_main));
            Track {
                thread: process.threads.len() - 1,
                name: None,
                frames: FxHashMap::default(),
                waits: WaitWeights::default(),
            }
        });
        if std::mem::replace(&mut track.name, named.comm) != named.comm || named.comm.is_none() {
            let name = text(named.comm);
            process.threads[track.thread].name = match header.event_name(event) {
                Some(event) if has_several => format!("{name} ({event})"),
                _ => name.into(),
            };
            if pid.0 == tid.0 {
                process.name = name.into();
            }
        }
        (place, tid, event)
    }
}

impl<W: Write> SampleWriter for Firefox<W> {
    /// Each recording has tracks of its own, which start at 0.
    fn begin(&mut self, header: &Header) {
        (self.header, self.start) = (header.clone(), Start::default());
        self.recordings += 1;
        self.places.clear();
        self.tracks.clear();
        self.uncore.clear();
    }

    fn sample(&mut self, resolver: &mut Resolver, named: &NamedSample) -> io::Result<()> {
        let sample = named.sample;
        let now = (self.start).until(sample.wait.map(|wait| wait.start).or(sample.time));
        let key = self.track(resolver, named, now);
        let (process, Some(track)) = (&mut self.processes[key.0], self.tracks.get_mut(&key)) else {
            return Ok(());
        };
        let thread = &mut process.threads[track.thread];
        let stack = named.stack.iter().rev().fold(None, |caller, site| {
            let known = track.frames.entry(site.frame);
            let frame = *known.or_insert_with(|| add_frame(thread, resolver, site.frame));
            Some(thread.stacks.intern(caller, frame))
        });
        let mut add = |time, weight, cpu_ns| {
            (thread.samples.0).push((
                time,
                StackSample {
                    stack,
                    weight,
                    cpu_ns,
                },
            ));
        };
        if let Some(wait) = sample.wait {
            let ns = sample.period.unwrap_or(0);
            for (time, weight) in track.waits.of(wait, ns, profile_interval(&self.header)) {
                add(self.start.until(Some(time)), weight, 0);
            }
        } else {
            // The activity graph is drawn from CPU time. Samples taken by count say nothing of it.
            let event = self.header.events.get(sample.event.0);
            add(now, 1, event.and_then(interval).unwrap_or(0));
        }
        for (counter, delta) in process.counters.iter_mut().zip(&sample.counters) {
            (counter.amounts.0).extend(delta.map(|delta| (now, delta as f64)));
        }
        for &reading in &sample.uncore {
            self.add_uncore(reading);
        }
        Ok(())
    }

    fn notice(&mut self, record: &Record) {
        if let Record::Fork(fork) = record
            && fork.task.pid != fork.parent.pid
            && fork.time != Time(0)
        {
            // A process id in its second use.
            self.places.remove(&fork.task.pid);
        }
        let Some(Notice { time, cpu, text }) = Notice::of(&self.header, record) else {
            return;
        };
        self.machine.threads[0].markers.push(Marker {
            text: cpu.map_or(String::new(), |cpu| format!("CPU {cpu}: ")) + &text,
            start: self.start.until(Some(time)),
            end: match record {
                Record::Gap(gap) => Some(self.start.until(Some(gap.end))),
                _ => None,
            },
        });
    }

    fn finish(mut self, summary: &Summary) -> io::Result<()> {
        let host = Some(&self.header.host).filter(|_| self.recordings == 1);
        let merged = || format!("{} recordings", self.recordings);
        let name = host.map_or_else(merged, |host| host.name.clone());
        self.meta.product = format!("{name} ({})", totals(summary)).trim().into();
        let start = host.and_then(|host| host.wall_time(self.start.0?));
        let start = start.and_then(|start| start.duration_since(UNIX_EPOCH).ok());
        self.meta.start = Elapsed(start.unwrap_or_default().as_nanos() as u64);
        if !self.machine.counters.is_empty() || !self.machine.threads[0].markers.is_empty() {
            self.processes.insert(0, self.machine);
        }
        format::write(&self.meta, self.processes, &mut self.out)?;
        self.out.flush()
    }
}

fn add_frame(thread: &mut Thread, resolver: &Resolver, id: FrameId) -> FrameIndex {
    let frame = resolver.frame(id);
    let dso = frame.library.map(|id| &*resolver.library(id).name);
    let name = frame_name(frame.function().map(|name| resolver.text(name)), dso);
    let category = match frame.kernel {
        true => Category::Kernel,
        false => Category::User,
    };
    thread.frame(name.into(), category)
}

/// The nanoseconds that a thread runs between two samples, where the event's rate tells.
fn interval(event: &EventInfo) -> Option<u64> {
    match event.rate? {
        Rate::Frequency(hertz) => 1_000_000_000_u64.checked_div(hertz),
        Rate::Period(nanoseconds) => event.encoding.is_clock().then_some(nanoseconds),
    }
}

fn profile_interval(header: &Header) -> u64 {
    (header.events.first().and_then(interval)).unwrap_or(1_000_000)
}

/// Waits join the first event's track if that is sampled by time, which makes it the wall clock's.
fn track_event(header: &Header, event: EventIndex) -> EventIndex {
    let is_wait = header
        .events
        .get(event.0)
        .is_some_and(EventInfo::is_off_cpu);
    match header.events.first().and_then(interval) {
        Some(_) if is_wait => EventIndex(0),
        _ => event,
    }
}
