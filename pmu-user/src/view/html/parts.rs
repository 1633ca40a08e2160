//! An event's samples by stack, thread and step of time, in a bounded size. The page's script sums
//! those that the reader chooses.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::flame::Captions;
use crate::analysis::profile::{CodeId, EventId, Profile, Stack};
use crate::analysis::{Breakdown, CallTree, NodeKind, Share, regroup};

/// Time is made coarser down to this many steps before stacks are cut.
const FEWEST_STEPS: u16 = 32;

#[derive(Serialize)]
pub struct Parts {
    step_ns: u64,
    /// Each one's innermost node in the graph of callers, the caption of the function that holds
    /// its code, and 1 if it has more frames than nodes.
    stacks: Vec<(u32, Option<usize>, u8)>,
    /// Five numbers for each: the stack, the thread, the step, the samples and the period.
    cells: Vec<u64>,
}

/// A stack as far as the graph has it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Placed {
    node: u32,
    /// `None` if it is in neither the graph nor the table.
    own: Option<CodeId>,
    is_cut: bool,
}

/// What the page has of one event.
pub struct Shown<'a> {
    pub profile: &'a Profile,
    pub event: EventId,
    pub callers: &'a CallTree,
    /// The functions in the table.
    pub listed: FxHashSet<CodeId>,
}

impl Parts {
    /// With about `most` cells at most. `None` if the event has none.
    pub fn new(
        shown: &Shown,
        breakdown: &Breakdown,
        most: usize,
        captions: &mut Captions,
    ) -> Option<Self> {
        let graph = Graph::new(shown);
        let mut cells = Vec::new();
        for run in (breakdown.cells).chunk_by(|(a, _), (b, _)| a.stack == b.stack) {
            let stack = shown.profile.stack(run[0].0.stack);
            if stack.event == shown.event {
                let stack = graph.place(&stack);
                cells.extend(
                    (run.iter()).map(|&(cell, share)| ((stack, cell.thread, cell.step), share)),
                );
            }
        }
        regroup(&mut cells, |_| ());

        let whole = shown
            .callers
            .nodes
            .first()
            .map_or(0, |root| root.weights.period);
        let (mut step_ns, mut least) = (breakdown.step_ns, whole >> 20);
        while cells.len() > most {
            let last_step = cells.iter().map(|&((.., step), _)| step).max().unwrap_or(0);
            if last_step < FEWEST_STEPS && least < whole {
                least = least.saturating_mul(2).max(1);
                regroup(&mut cells, |(stack, ..)| graph.cut(stack, least));
            } else if last_step > 0 {
                step_ns *= 2;
                regroup(&mut cells, |(.., step)| *step /= 2);
            } else {
                break;
            }
        }

        cells.shrink_to_fit();
        let (mut stacks, mut numbers, mut last) = (Vec::new(), Vec::new(), None);
        for ((stack, thread, step), Share { samples, period }) in cells {
            if last.replace(stack) != Some(stack) {
                let own = stack.own.map(|code| captions.index(NodeKind::Code(code)));
                stacks.push((stack.node, own, stack.is_cut.into()));
            }
            numbers.extend([
                stacks.len() as u64 - 1,
                thread.into(),
                step.into(),
                samples,
                period,
            ]);
        }
        last.map(|_| Self {
            step_ns,
            stacks,
            cells: numbers,
        })
    }
}

/// The graph of callers, to be walked both ways.
struct Graph<'a> {
    shown: &'a Shown<'a>,
    /// The root is its own.
    parents: Vec<u32>,
    children: FxHashMap<(u32, NodeKind), u32>,
}

impl<'a> Graph<'a> {
    fn new(shown: &'a Shown) -> Self {
        let (mut path, mut parents, mut children) = (Vec::new(), Vec::new(), FxHashMap::default());
        for (position, node) in (0..).zip(&shown.callers.nodes) {
            path.truncate(node.depth);
            let parent = path.last().copied().unwrap_or(0);
            parents.push(parent);
            children.insert((parent, node.kind), position);
            path.push(position);
        }
        Self {
            shown,
            parents,
            children,
        }
    }

    fn place(&self, stack: &Stack) -> Placed {
        let frames = stack.frames_or_unknown();
        let holder = (frames.iter()).find(|&&id| !self.shown.profile.code(id).inlined);
        let mut placed = Placed {
            node: 0,
            own: holder.or(frames.first()).copied(),
            is_cut: false,
        };
        let inward = frames.iter().rev().map(|&id| NodeKind::Code(id));
        for kind in [NodeKind::Task(stack.task)].into_iter().chain(inward) {
            match self.children.get(&(placed.node, kind)) {
                Some(&child) => placed.node = child,
                None => return self.cut_at(placed, placed.node),
            }
        }
        placed
    }

    /// Drops the frames that are narrower than `least`.
    fn cut(&self, stack: &mut Placed, least: u64) {
        let nodes = &self.shown.callers.nodes;
        while stack.node > 0 && nodes[stack.node as usize].weights.period < least {
            *stack = self.cut_at(*stack, self.parents[stack.node as usize]);
        }
    }

    fn cut_at(&self, stack: Placed, node: u32) -> Placed {
        Placed {
            node,
            own: stack.own.filter(|code| self.shown.listed.contains(code)),
            is_cut: true,
        }
    }
}
