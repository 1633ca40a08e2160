//! Stacks to rows, with their self and total sums, callers and callees.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::path_suffixes::PathSuffixes;
use super::profile::{
    CodeId, EventId, Label, Profile, SampledEvent, SortKey, SortKeys, Weights, percent,
};

/// The rows of one event.
pub struct Ranking {
    pub event: SampledEvent,
    pub keys: SortKeys,
    /// All of the event's samples.
    pub whole: Weights,
    /// Whether any sample has a caller.
    pub has_stacks: bool,
    /// Hottest first.
    pub rows: Vec<Row>,
    /// The source files of the rows.
    pub files: PathSuffixes,
}

/// The samples of one label.
pub struct Row {
    pub label: Label,
    /// The label's code in the profile.
    pub code: CodeId,
    /// Those taken in its own code.
    pub own: Weights,
    /// Those that have it anywhere in their stack. Recursion counts once.
    pub total: Weights,
    /// Hottest first.
    pub callers: Vec<Call>,
    /// Likewise.
    pub callees: Vec<Call>,
}

/// The samples that have two rows next to each other in their stack.
#[derive(Clone, Copy)]
pub struct Call {
    /// The other row's position in the ranking.
    pub row: usize,
    pub period: u64,
}

/// A column of numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    /// The share of samples in the row itself.
    Own,
    /// The share in the row and whatever it called.
    Total,
    Samples,
    /// A position in the event's measures.
    Counter(usize),
    /// Likewise.
    Ratio(usize),
}

/// A sum to which each stack adds only once.
#[derive(Default)]
struct Once<T> {
    sum: T,
    last_stack: Option<usize>,
}

impl<T> Once<T> {
    fn first_in(&mut self, stack: usize) -> Option<&mut T> {
        (self.last_stack.replace(stack) != Some(stack)).then_some(&mut self.sum)
    }
}

impl Ranking {
    /// One for each event that has samples.
    pub fn all(profile: &Profile) -> Vec<Self> {
        Vec::from_iter(profile.sampled().map(|event| Self::new(profile, event)))
    }

    pub fn new(profile: &Profile, event: EventId) -> Self {
        Self::rank(profile, event, true)
    }

    /// A row for each function, whoever ran it.
    pub fn over_all_tasks(profile: &Profile, event: EventId) -> Self {
        Self {
            keys: SortKeys::new(&[SortKey::Symbol]),
            ..Self::rank(profile, event, false)
        }
    }

    fn rank(profile: &Profile, event: EventId, by_task: bool) -> Self {
        let mut sums: IndexMap<_, (Weights, Once<Weights>), FxBuildHasher> = IndexMap::default();
        let mut calls: FxHashMap<[usize; 2], Once<u64>> = FxHashMap::default();
        let (mut whole, mut has_stacks) = (Weights::default(), false);
        let by_line = profile.keys().has(SortKey::Line);
        for (number, stack) in profile.stacks_of(event).enumerate() {
            let (frames, weights) = (stack.frames_or_unknown(), stack.weights);
            whole.add(weights);
            has_stacks |= frames.len() > 1;
            // As in perf, a function's own share includes the code that was inlined into it.
            let holder = (frames.iter()).position(|&id| by_line || !profile.code(id).inlined);
            let mut callee = None;
            for (depth, &code) in frames.iter().enumerate() {
                let entry = sums.entry((by_task.then_some(stack.task), code));
                let row = entry.index();
                let (own, total) = entry.or_default();
                if depth == holder.unwrap_or(0) {
                    own.add(weights);
                }
                if let Some(total) = total.first_in(number) {
                    total.add(weights);
                }
                if let Some(callee) = callee.replace(row).filter(|&callee| callee != row)
                    && let Some(period) = calls.entry([row, callee]).or_default().first_in(number)
                {
                    *period = period.saturating_add(weights.period);
                }
            }
        }

        let rows = sums.into_iter().map(|((task, code), (own, total))| Row {
            label: Label {
                code: profile.code(code).clone(),
                task: task.map(|id| profile.task(id).clone()).unwrap_or_default(),
            },
            code,
            own,
            total: total.sum,
            callers: Vec::new(),
            callees: Vec::new(),
        });
        let calls = calls.into_iter().map(|(rows, period)| (rows, period.sum));
        let rows = sort_and_link(rows, calls);
        Self {
            files: PathSuffixes::new(rows.iter().filter_map(|row| row.label.code.file.as_deref())),
            event: profile.event(event).clone(),
            keys: profile.keys().clone(),
            whole,
            has_stacks,
            rows,
        }
    }

    pub fn columns(&self) -> Vec<Column> {
        let shares = [Column::Own, Column::Total, Column::Samples].into_iter();
        shares
            .filter(|column| *column != Column::Total || self.has_stacks)
            .chain(self.event.counters().map(|(at, _)| Column::Counter(at)))
            .chain(self.event.ratios().map(|(at, _)| Column::Ratio(at)))
            .collect()
    }

    /// Counters and ratios are those of the row's own samples.
    pub fn value(&self, row: &Row, column: Column) -> Option<f64> {
        match column {
            Column::Own => Some(percent(row.own.period, self.whole.period)),
            Column::Total => Some(percent(row.total.period, self.whole.period)),
            Column::Samples => Some(row.own.samples as f64),
            Column::Counter(at) | Column::Ratio(at) => row.own.value(at, &self.event.measures[at]),
        }
    }

    /// The rows, highest in `column` first. Ties keep the order of [`Self::rows`].
    pub fn ordered_by(&self, column: Column) -> Vec<&Row> {
        let mut rows: Vec<&Row> = self.rows.iter().collect();
        let value = |row| self.value(row, column).unwrap_or(-1.0);
        rows.sort_by(|a, b| value(b).total_cmp(&value(a)));
        rows
    }
}

/// `calls` name a caller and its callee by their positions in `rows`.
fn sort_and_link(
    rows: impl Iterator<Item = Row>,
    calls: impl Iterator<Item = ([usize; 2], u64)>,
) -> Vec<Row> {
    fn heat(row: &Row) -> impl Ord {
        (Reverse((row.own.period, row.total.period)), &row.label)
    }
    let mut numbered: Vec<(usize, Row)> = rows.enumerate().collect();
    numbered.sort_unstable_by(|(_, a), (_, b)| heat(a).cmp(&heat(b)));
    let mut places = vec![0; numbered.len()];
    for (place, (number, _)) in numbered.iter().enumerate() {
        places[*number] = place;
    }
    let mut rows: Vec<Row> = numbered.into_iter().map(|(_, row)| row).collect();
    let calls = calls.map(|(pair, period)| (Reverse(period), pair.map(|number| places[number])));
    let mut calls: Vec<_> = calls.collect();
    calls.sort_unstable();
    for (Reverse(period), [caller, callee]) in calls {
        rows[caller].callees.push(Call {
            row: callee,
            period,
        });
        rows[callee].callers.push(Call {
            row: caller,
            period,
        });
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::fixture::profile;
    use crate::symbols::file_name;

    /// Shares go by period, and recursion counts once in a total and in a call.
    #[test]
    fn recursion_counts_once() {
        let profile = profile(&[("main a b a b", 60), ("main a", 30), ("main b", 10)]);
        let rows = Ranking::all(&profile).remove(0).rows;
        let name = |row: usize| file_name(rows[row].label.code.dso.as_ref().unwrap());
        let sums = (0..3).map(|row| (name(row), rows[row].own.period, rows[row].total.period));
        assert_eq!(
            sums.collect::<Vec<_>>(),
            [("b", 70, 70), ("a", 30, 90), ("main", 0, 100)]
        );
        let callers = rows[0]
            .callers
            .iter()
            .map(|call| (name(call.row), call.period));
        assert_eq!(callers.collect::<Vec<_>>(), [("a", 60), ("main", 10)]);
        assert_eq!(
            (name(rows[2].callees[0].row), rows[2].callees[0].period),
            ("a", 90)
        );
    }
}
