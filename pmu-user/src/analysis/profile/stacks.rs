//! Distinct stacks and their weights.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::estimate::Quality;
use super::label::{CodeLabel, SortKey, SortKeys, TaskLabel};
use super::stack_set::{StackId, StackSet};
use super::track::{ThreadKey, Track};
use super::weights::{Measure, MeasureKind, Place, Weights};

/// A [`CodeLabel`] of one profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CodeId(pub(super) u32);

impl CodeId {
    /// Its position among [`Profile::code_labels`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A [`TaskLabel`] of one profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub(super) u32);

/// A [`SampledEvent`] of one profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EventId(pub(super) u32);

/// A sampling event, and what is summed with it.
#[derive(Clone, Debug)]
pub struct SampledEvent {
    pub name: String,
    /// Whether its periods are nanoseconds.
    pub is_clock: bool,
    pub measures: Vec<Measure>,
}

impl SampledEvent {
    /// Each counter, with its position among the measures.
    pub fn counters(&self) -> impl Iterator<Item = (usize, &Measure)> {
        let measures = self.measures.iter().enumerate();
        measures.filter(|(_, measure)| matches!(measure.kind, MeasureKind::Counter { .. }))
    }

    /// Likewise for the metrics.
    pub fn metrics(&self) -> impl Iterator<Item = (usize, &Measure)> {
        let measures = self.measures.iter().enumerate();
        measures.filter(|(_, measure)| measure.metric.is_some())
    }

    /// Likewise for the rest, which are quotients of counters and the like.
    pub fn quotients(&self) -> impl Iterator<Item = (usize, &Measure)> {
        let measures = self.measures.iter().enumerate();
        measures.filter(|(_, measure)| {
            measure.metric.is_none() && !matches!(measure.kind, MeasureKind::Counter { .. })
        })
    }

    /// The metrics, then the quotients.
    pub fn ratios(&self) -> impl Iterator<Item = (usize, &Measure)> {
        self.metrics().chain(self.quotients())
    }
}

/// The samples that share an event, a task and a stack.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub event: EventId,
    pub task: TaskId,
    /// Innermost first. It is empty if the samples or the keys name no code.
    pub frames: &'a [CodeId],
    pub weights: &'a Weights,
}

impl<'a> Stack<'a> {
    /// The frames, or one of which nothing is known.
    pub fn frames_or_unknown(&self) -> &'a [CodeId] {
        match self.frames {
            [] => &[CodeId(0)],
            frames => frames,
        }
    }
}

/// Samples summed by event, task and stack. It holds its own names, so it outlives its resolver,
/// and dropping it frees them.
#[derive(Clone)]
pub struct Profile {
    pub(super) keys: SortKeys,
    pub(super) events: Vec<SampledEvent>,
    pub(super) tasks: IndexSet<TaskLabel, FxBuildHasher>,
    pub(super) code: IndexSet<CodeLabel, FxBuildHasher>,
    stacks: StackSet<CodeId>,
    pub(super) weights: IndexMap<(EventId, TaskId, StackId), Weights, FxBuildHasher>,
    pub(super) tracks: IndexMap<TrackKey, Track, FxBuildHasher>,
    /// Whether a slice has left out samples for their code.
    pub(super) is_cut: bool,
    /// Those of the metrics' inputs, by their names.
    pub(super) qualities: FxHashMap<String, Quality>,
    /// For each merged recording, the names of its events.
    pub(super) recordings: Vec<Vec<String>>,
}

/// An event, the position of a counter among its measures, and a thread.
pub(super) type TrackKey = (EventId, usize, ThreadKey);

impl Profile {
    pub(super) fn new(keys: SortKeys, events: Vec<SampledEvent>) -> Self {
        Self {
            qualities: FxHashMap::default(),
            recordings: vec![events.iter().map(|event| event.name.clone()).collect()],
            keys,
            events,
            tasks: IndexSet::default(),
            code: [CodeLabel::default()].into_iter().collect(),
            stacks: StackSet::new(),
            weights: IndexMap::default(),
            tracks: IndexMap::default(),
            is_cut: false,
        }
    }

    pub fn keys(&self) -> &SortKeys {
        &self.keys
    }

    /// Its labels, and its stacks, of which sixteen take as much memory as one label with its row.
    pub fn size(&self) -> usize {
        self.tasks.len() + self.code.len() + self.weights.len() / 16
    }

    pub fn event(&self, id: EventId) -> &SampledEvent {
        &self.events[id.0 as usize]
    }

    pub fn task(&self, id: TaskId) -> &TaskLabel {
        &self.tasks[id.0 as usize]
    }

    pub fn code(&self, id: CodeId) -> &CodeLabel {
        &self.code[id.0 as usize]
    }

    pub fn events(&self) -> impl Iterator<Item = EventId> + use<> {
        (0..self.events.len() as u32).map(EventId)
    }

    pub fn event_named(&self, name: &str) -> Option<EventId> {
        self.events().find(|&id| self.event(id).name == name)
    }

    pub fn code_labels(&self) -> impl Iterator<Item = &CodeLabel> {
        self.code.iter()
    }

    /// The events that have samples.
    pub fn sampled(&self) -> impl Iterator<Item = EventId> {
        (self.events()).filter(|&event| self.stacks_of(event).next().is_some())
    }

    /// The distinct stacks, in the order in which they first came.
    pub fn stacks(&self) -> impl Iterator<Item = Stack<'_>> {
        self.places().map(|place| self.stack(place))
    }

    pub fn places(&self) -> impl Iterator<Item = Place> + use<> {
        (0..self.weights.len()).map(Place::new)
    }

    pub fn stack(&self, place: Place) -> Stack<'_> {
        let (event, task, stack) = self.key(place);
        Stack {
            event,
            task,
            frames: self.stacks.get(stack),
            weights: &self.weights[place.index()],
        }
    }

    /// Gives each process its command line, which a recording has only after its first samples.
    pub fn add_command_lines(&mut self, of: impl Fn(&TaskLabel) -> Option<String>) {
        let tasks = self.tasks.drain(..).map(|task| TaskLabel {
            command_line: of(&task),
            ..task
        });
        self.tasks = tasks.collect();
        if self.tasks.iter().any(|task| task.command_line.is_some()) {
            self.keys.push(SortKey::CommandLine);
        }
    }

    pub fn stacks_of(&self, event: EventId) -> impl Iterator<Item = Stack<'_>> {
        self.stacks().filter(move |stack| stack.event == event)
    }

    pub(super) fn add_track(&mut self, key: TrackKey, track: Track) {
        match self.tracks.get_mut(&key) {
            Some(earlier) => earlier.runs.extend(track.runs),
            None => drop(self.tracks.insert(key, track)),
        }
    }

    /// Each thread's track of the counter at this position among the event's measures.
    pub(super) fn tracks(&self, event: EventId, counter: usize) -> impl Iterator<Item = &Track> {
        let tracks = self.tracks.iter();
        tracks.filter_map(move |(key, track)| ((key.0, key.1) == (event, counter)).then_some(track))
    }

    pub(super) fn without_tracks(&self) -> Self {
        Self {
            tracks: IndexMap::default(),
            ..self.clone()
        }
    }

    /// One event whose stacks each have one frame, with its samples and its period.
    #[cfg(test)]
    pub fn flat(functions: impl Iterator<Item = (CodeLabel, u64, u64)>) -> Self {
        let event = SampledEvent {
            name: "cycles".into(),
            is_clock: false,
            measures: Vec::new(),
        };
        let mut profile = Self::new(SortKeys::new(&[SortKey::Symbol]), vec![event]);
        let task = profile.intern_task(&TaskLabel::default());
        for (code, samples, period) in functions {
            let frames = [profile.intern_code(code)];
            (profile.weights_mut(EventId(0), task, &frames)).add_samples(samples, period);
        }
        profile
    }

    pub(super) fn intern_task(&mut self, task: &TaskLabel) -> TaskId {
        let known = self.tasks.get_index_of(task);
        TaskId(known.unwrap_or_else(|| self.tasks.insert_full(task.clone()).0) as u32)
    }

    pub(super) fn intern_code(&mut self, code: CodeLabel) -> CodeId {
        CodeId(self.code.insert_full(code).0 as u32)
    }

    /// The sums of a stack. One that was seen before costs no allocation.
    pub(super) fn weights_mut(
        &mut self,
        event: EventId,
        task: TaskId,
        frames: &[CodeId],
    ) -> &mut Weights {
        let place = self.place(event, task, frames);
        self.at(place)
    }

    pub(super) fn place(&mut self, event: EventId, task: TaskId, frames: &[CodeId]) -> Place {
        let stack = self.stacks.intern(frames);
        self.place_of((event, task, stack))
    }

    fn place_of(&mut self, key: (EventId, TaskId, StackId)) -> Place {
        let entry = self.weights.entry(key);
        let place = Place::new(entry.index());
        entry.or_default();
        place
    }

    fn key(&self, place: Place) -> (EventId, TaskId, StackId) {
        self.weights.keys()[place.index()]
    }

    pub(super) fn at(&mut self, place: Place) -> &mut Weights {
        &mut self.weights[place.index()]
    }

    pub(super) fn weights_of(&mut self, event: EventId) -> impl Iterator<Item = &mut Weights> {
        (self.weights.iter_mut()).filter_map(move |(key, sums)| (key.0 == event).then_some(sums))
    }

    /// A stack without its kernel frames, unless it has no others.
    pub(super) fn user_part(&mut self, place: Place) -> Option<Place> {
        let (event, task, stack) = self.key(place);
        let frames = self.stacks.get(stack);
        let in_kernel = frames.iter().take_while(|&&id| self.code(id).kernel);
        match in_kernel.count() {
            0 => Some(place),
            all if all == frames.len() => None,
            some => Some(self.place(event, task, &Vec::from(&frames[some..]))),
        }
    }

    /// The stack of `code`, in the task of `other`.
    pub(super) fn in_task_of(&mut self, code: Place, other: Place) -> Place {
        let (event, task, _) = self.key(other);
        self.place_of((event, task, self.key(code).2))
    }
}
