//! Stacks to rows, with their self and total sums, callers and callees.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Key, Keys, Label, Labeller, Measures, Section, Stack, Tally};

/// The rows of one event.
pub struct Ranking {
    pub event: String,
    pub keys: Keys,
    pub measures: Measures,
    /// All of the event's samples.
    pub whole: Tally,
    /// Whether any sample has a caller.
    pub has_stacks: bool,
    /// Hottest first.
    pub rows: Vec<Row>,
}

/// The samples of one label.
pub struct Row {
    pub label: Label,
    /// Those taken in its own code.
    pub own: Tally,
    /// Those that have it anywhere in their stack. Recursion counts once.
    pub total: Tally,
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

impl Section {
    pub fn rank(&self, labeller: &Labeller) -> Ranking {
        self.rank_stacks(self.stacks(), labeller)
    }

    /// Ranks stacks of this event, which may come from several profiles with one labeller.
    pub fn rank_stacks<'a>(
        &self,
        stacks: impl Iterator<Item = Stack<'a>>,
        labeller: &Labeller,
    ) -> Ranking {
        let mut sums: IndexMap<_, (Tally, Once<Tally>), FxBuildHasher> = IndexMap::default();
        let mut calls: FxHashMap<[usize; 2], Once<u64>> = FxHashMap::default();
        let (mut whole, mut has_stacks) = (Tally::default(), false);
        let by_line = labeller.keys.has(Key::Line);
        for (
            number,
            Stack {
                origin,
                frames,
                tally,
            },
        ) in stacks.enumerate()
        {
            whole.add(tally);
            has_stacks |= frames.len() > 1;
            // As in perf, a function's own share includes the code that was inlined into it.
            let holder = frames
                .iter()
                .position(|&id| by_line || !labeller.code(id).inlined);
            let mut callee = None;
            for (depth, &code) in frames.iter().enumerate() {
                let entry = sums.entry((origin, code));
                let row = entry.index();
                let (own, total) = entry.or_default();
                if depth == holder.unwrap_or(0) {
                    own.add(tally);
                }
                if let Some(total) = total.first_in(number) {
                    total.add(tally);
                }
                if let Some(callee) = callee.replace(row).filter(|&callee| callee != row)
                    && let Some(period) = calls.entry([row, callee]).or_default().first_in(number)
                {
                    *period = period.saturating_add(tally.period);
                }
            }
        }

        let rows = sums.into_iter().map(|((origin, code), (own, total))| Row {
            label: Label {
                code: labeller.code(code).clone(),
                origin: labeller.origin(origin).clone(),
            },
            own,
            total: total.sum,
            callers: Vec::new(),
            callees: Vec::new(),
        });
        let calls = calls.into_iter().map(|(rows, period)| (rows, period.sum));
        Ranking {
            event: self.event.clone(),
            keys: labeller.keys.clone(),
            measures: self.measures.clone(),
            whole,
            has_stacks,
            rows: sort_and_link(rows, calls),
        }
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
    use crate::view::profile::fixture::profile;

    /// Shares go by period, and recursion counts once in a total and in a call.
    #[test]
    fn recursion_counts_once() {
        let (profile, labeller) = profile(&[("main a b a b", 60), ("main a", 30), ("main b", 10)]);
        let rows = profile.sections[0].rank(&labeller).rows;
        let name = |row: usize| rows[row].label.code.library();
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
