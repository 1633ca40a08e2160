//! Samples into a profile, told apart only by what its keys ask for.

use rustc_hash::FxHashMap;

use super::deltas::Deltas;
use super::fields::{FieldReader, FieldValuesId};
use super::inputs::{Inputs, metrics_of};
use super::label::{CodeLabel, SortKey, SortKeys, TaskLabel};
use super::stacks::{CodeId, EventId, Profile, SampledEvent, TaskId};
use super::weights::Place;
use crate::event::name_on_pmu;
use crate::machine::Cpu;
use crate::record::{BuildId, EventInfo, Header, Pid, Record, Sample, Task, Tid};
use crate::symbols::{Frame, Name, Resolver, StackEntry};

/// A [`TaskLabel`] without its texts, and so quick to hash.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct TaskKey {
    pid: Option<Pid>,
    process: Option<Name>,
    tid: Option<Tid>,
    comm: Option<Name>,
    cpu: Option<Cpu>,
    fields: Option<FieldValuesId>,
}

/// Sums the samples of one stream.
pub struct ProfileBuilder {
    profile: Profile,
    /// Each of the header's events, with its counters.
    events: Vec<(EventId, Deltas)>,
    inputs: Inputs,
    tasks: FxHashMap<TaskKey, TaskId>,
    fields: FieldReader,
    /// The code of each of the resolver's frames.
    code: Vec<Option<CodeId>>,
    sites: Vec<StackEntry>,
    frames: Vec<CodeId>,
}

impl ProfileBuilder {
    pub fn new(header: &Header, keys: SortKeys) -> Self {
        let events = header.events.iter().map(|event| describe(event, header));
        let (events, deltas): (Vec<_>, Vec<_>) = events.unzip();
        let profile = Profile::new(keys, events);
        Self {
            events: profile.events().zip(deltas).collect(),
            fields: FieldReader::new(header, &profile.keys().fields),
            inputs: Inputs::new(header, &profile),
            profile,
            tasks: FxHashMap::default(),
            code: Vec::new(),
            sites: Vec::new(),
            frames: Vec::new(),
        }
    }

    pub fn keys(&self) -> &SortKeys {
        self.profile.keys()
    }

    /// Whether any event has counters, ratios or metrics.
    pub fn has_measures(&self) -> bool {
        (self.profile.events.iter()).any(|event| !event.measures.is_empty())
    }

    pub fn size(&self) -> usize {
        self.profile.size()
    }

    /// `resolver` must have observed every record up to `sample`.
    pub fn add(&mut self, sample: &Sample, resolver: &mut Resolver) -> Option<Place> {
        if sample.event.0 >= self.events.len() {
            return None;
        }
        let task = self.task_of(sample, resolver);
        self.find_frames(sample, resolver);
        let (event, deltas) = &mut self.events[sample.event.0];
        let place = self.profile.place(*event, task, &self.frames);
        // A sample without a period stands for one event.
        let period = sample.period.unwrap_or(1);
        self.profile.at(place).add_samples(1, period);
        self.inputs
            .add(sample, period, self.profile.at(place), resolver);
        deltas.add(sample, place, &mut self.profile);
        Some(place)
    }

    /// Takes what any other record tells of the samples.
    pub fn observe(&mut self, record: &Record) {
        self.inputs.observe(record);
    }

    /// A builder for the next interval of a live stream.
    pub fn next(&self, header: &Header) -> Self {
        let mut next = Self::new(header, self.keys().clone());
        next.inputs.carry_over(&self.inputs);
        next
    }

    /// Takes a sample that a slice leaves out for its code, but that its thread's deltas start from.
    pub fn pass_over(&mut self, sample: &Sample) {
        if let Some((_, deltas)) = self.events.get_mut(sample.event.0) {
            self.profile.is_cut = true;
            deltas.pass_over(sample);
        }
    }

    pub fn finish(mut self) -> Profile {
        self.inputs.finish(&mut self.profile);
        for (event, deltas) in self.events {
            deltas.finish(event, &mut self.profile);
        }
        self.profile
    }

    /// The label of the sample's thread.
    pub fn task_of(&mut self, sample: &Sample, resolver: &Resolver) -> TaskId {
        let keys = self.profile.keys();
        let task = |key| sample.task.filter(|_| keys.has(key));
        let main_thread = |Task { pid, .. }| Task {
            pid,
            tid: Tid(pid.0),
        };
        let named = task(SortKey::Thread).or(task(SortKey::Command));
        let key = TaskKey {
            pid: task(SortKey::Process).map(|task| task.pid),
            process: task(SortKey::Process).and_then(|task| resolver.comm(main_thread(task))),
            tid: task(SortKey::Thread).map(|task| task.tid),
            comm: named.and_then(|task| resolver.comm(task)),
            cpu: sample.cpu.filter(|_| keys.has(SortKey::Cpu)),
            fields: self.fields.read(sample),
        };
        *self.tasks.entry(key).or_insert_with(|| {
            self.profile.intern_task(&TaskLabel {
                pid: key.pid,
                process: key.process.map(|name| resolver.text(name).into()),
                command_line: None,
                tid: key.tid,
                comm: key.comm.map(|name| resolver.text(name).into()),
                cpu: key.cpu,
                fields: key
                    .fields
                    .map(|id| self.fields.values(id))
                    .unwrap_or_default(),
            })
        })
    }

    fn find_frames(&mut self, sample: &Sample, resolver: &mut Resolver) {
        self.frames.clear();
        if self.profile.keys().name_code() {
            resolver.charged_stack(sample, &mut self.sites);
        }
        for StackEntry { frame, .. } in &self.sites {
            if self.code.len() <= frame.index() {
                self.code.resize(frame.index() + 1, None);
            }
            let id = self.code[frame.index()].get_or_insert_with(|| {
                let label = code_label(resolver.frame(*frame), resolver, self.profile.keys());
                self.profile.intern_code(label)
            });
            self.frames.push(*id);
        }
    }
}

/// An event with its counters and ratios, and what sums those.
fn describe(event: &EventInfo, header: &Header) -> (SampledEvent, Deltas) {
    let metrics = metrics_of(event, header, |event| distinct_name(event, header));
    let event = &EventInfo {
        name: distinct_name(event, header),
        ..event.clone()
    };
    let (deltas, measures) = Deltas::new(event, header);
    let event = SampledEvent {
        name: event.name.clone(),
        is_clock: event.encoding.is_clock() || event.is_off_cpu(),
        measures: [measures, metrics].concat(),
    };
    (event, deltas)
}

/// A sampling event's name, with its PMU if a hybrid's other cores have one of that name.
fn distinct_name(event: &EventInfo, header: &Header) -> String {
    let is_sibling = |other: &EventInfo| other.name == event.name && other.pmu != event.pmu;
    match header.events.iter().any(is_sibling) {
        true => name_on_pmu(&event.name, &event.pmu),
        false => event.name.clone(),
    }
}

fn code_label(frame: &Frame, resolver: &Resolver, keys: &SortKeys) -> CodeLabel {
    let symbol = frame.function().filter(|_| keys.has(SortKey::Symbol));
    let source = frame.source.filter(|_| keys.has(SortKey::Line));
    let library = frame.library.map(|id| resolver.library(id));
    let build = library.filter(|_| keys.by_build_id);
    let build_id = build.and_then(|library| library.build_id.as_ref());
    CodeLabel {
        symbol: symbol.map(|name| resolver.text(name).into()),
        dso: library.map(|library| library.name.as_str().into()),
        file: source.map(|source| resolver.text(source.file).into()),
        line: source.map(|source| source.line),
        address: frame.address.filter(|_| keys.has(SortKey::Address)),
        inlined: frame.inlined && symbol.is_some(),
        kernel: frame.kernel,
        build_id: build_id.map(BuildId::hex).map(Into::into),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::fixture::{header, profile_of};
    use crate::analysis::{Column, Ranking};
    use crate::record::{Absence, Delta};

    /// Samples of 100 cycles each that have these deltas of one counter.
    fn counted(counter: &str, deltas: &[Delta]) -> Profile {
        let samples = deltas.iter().map(|&delta| {
            Record::Sample(Box::new(Sample {
                period: Some(100),
                counters: vec![delta],
                ..Sample::default()
            }))
        });
        profile_of(&header("cycles", &[counter]), samples)
    }

    /// That of one function, in which `instructions` come again and again.
    fn ipc(instructions: &[Delta]) -> Option<f64> {
        let ranking = &Ranking::all(&counted("instructions", &instructions.repeat(20)))[0];
        ranking.value(&ranking.rows[0], Column::Ratio(1))
    }

    /// An absent count neither lowers a ratio nor shows as zero, and a late one does not raise it.
    #[test]
    fn absent_counts_do_not_bend_a_ratio() {
        assert_eq!(ipc(&[Ok(200), Err(Absence::OffPmu)]), Some(2.0));
        assert_eq!(ipc(&[Err(Absence::Unwatched)]), None);
        assert_eq!(ipc(&[Err(Absence::Switching), Ok(400)]), Some(2.0));
    }

    /// A hybrid's events are named by their PMUs, and each has its IPC.
    #[test]
    fn each_kind_of_core_has_a_name_and_an_ipc() {
        for (name, terms) in [
            ("cycles", "/"),
            ("cycles:p", ":p/"),
            ("cycles/freq=9/", ",freq=9/"),
        ] {
            let mut header = header(name, &["instructions"]);
            header.events.push(header.events[0].clone());
            header.counters[0].pmu = "cpu_core".into();
            let pmus = ["cpu_core", "cpu_atom"];
            [header.events[0].pmu, header.events[1].pmu] = pmus.map(Into::into);
            let profile = profile_of(&header, []);
            for (id, pmu) in profile.events().zip(pmus) {
                assert_eq!(profile.event(id).name, format!("{pmu}/cycles{terms}"));
                assert_eq!(profile.event(id).measures[1].title, "IPC");
            }
        }
    }

    /// A merged counter or ratio covers only the samples that had it.
    #[test]
    fn measures_merge_by_name() {
        let mut merged = counted("instructions", &[Ok(200)]);
        merged.merge(&counted("faults", &[Ok(7)]));
        merged.merge(&counted("instructions", &[Ok(400)]));
        let ranking = &Ranking::all(&merged)[0];
        let measures = ranking.event.measures.iter().enumerate();
        let values = measures.map(|(at, of)| (of.title.as_str(), ranking.whole.value(at, of)));
        let expected = [
            ("instructions", Some(600.0)),
            ("IPC", Some(3.0)),
            ("faults", Some(7.0)),
            ("faults/cycles", Some(0.07)),
        ];
        assert_eq!(values.collect::<Vec<_>>(), expected);
        assert_eq!((ranking.rows.len(), ranking.whole.period), (1, 300));
    }
}
