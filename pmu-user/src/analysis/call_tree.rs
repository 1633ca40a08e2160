//! An event's stacks as a tree of bounded size, for a flame graph.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::profile::{CodeId, EventId, Profile, Stack, StackSets, TaskId, Weights};

/// Which end of a stack is next to the root.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// The task, then the outermost frame.
    Callers,
    /// The function that holds the sampled code.
    Callees,
}

/// What a node stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NodeKind {
    Root,
    Task(TaskId),
    Code(CodeId),
}

/// The samples whose stacks begin alike.
pub struct Node {
    pub depth: usize,
    pub kind: NodeKind,
    pub weights: Weights,
}

/// The widest nodes of the tree of all stacks.
pub struct CallTree {
    /// Each node is followed by its descendants, the widest child first.
    pub nodes: Vec<Node>,
    /// The nodes that were too narrow to keep. Their samples still count in their ancestors.
    pub omitted: usize,
}

/// A stack as a way down from the root.
struct Path<'a> {
    /// With [`Order::Callers`].
    task: Option<TaskId>,
    frames: &'a [CodeId],
    weights: &'a Weights,
}

impl<'a> Path<'a> {
    fn new(profile: &Profile, stack: &Stack<'a>, order: Order) -> Self {
        let frames = stack.frames_or_unknown();
        let holder = frames.iter().position(|&id| !profile.code(id).inlined);
        let (task, first) = match order {
            Order::Callers => (Some(stack.task), 0),
            Order::Callees => (None, holder.unwrap_or(0)),
        };
        Self {
            task,
            frames: &frames[first..],
            weights: stack.weights,
        }
    }

    fn at(&self, depth: usize) -> Option<NodeKind> {
        let frame = match (depth, self.task) {
            (0, _) => return Some(NodeKind::Root),
            (1, Some(task)) => return Some(NodeKind::Task(task)),
            (_, Some(_)) => self.frames.iter().nth_back(depth - 2),
            (_, None) => self.frames.get(depth - 1),
        };
        frame.map(|&id| NodeKind::Code(id))
    }

    fn kinds(&self) -> impl Iterator<Item = NodeKind> {
        (0..).map_while(|depth| self.at(depth))
    }
}

impl CallTree {
    /// Keeps the `most` widest nodes, and never holds the others.
    pub fn new(profile: &Profile, event: EventId, order: Order, most: usize) -> Self {
        // Once the paths are sorted, each node is a run of them.
        let stacks = profile.stacks_of(event);
        let mut paths = Vec::from_iter(stacks.map(|stack| Path::new(profile, &stack, order)));
        paths.sort_unstable_by(|a, b| a.kinds().cmp(b.kinds()));
        let mut widest = BinaryHeap::from([(0, Reverse((0, 0, paths.len())), None::<usize>)]);
        let (mut kept, mut children) = (Vec::new(), Vec::<Vec<usize>>::new());
        while kept.len() < most
            && let Some((_, Reverse((depth, mut start, end)), parent)) = widest.pop()
            && let Some(kind) = paths.get(start).and_then(|path: &Path| path.at(depth))
        {
            let (node, mut weights) = (kept.len(), Weights::default());
            for run in paths[start..end].chunk_by(|a, b| a.at(depth + 1) == b.at(depth + 1)) {
                let mut sum = Weights::default();
                run.iter().for_each(|path| sum.add(path.weights));
                if run[0].at(depth + 1).is_some() {
                    let child = Reverse((depth + 1, start, start + run.len()));
                    widest.push((sum.period, child, Some(node)));
                }
                weights.add(&sum);
                start += run.len();
            }
            kept.push(Some(Node {
                depth,
                kind,
                weights,
            }));
            children.push(Vec::new());
            if let Some(parent) = parent {
                children[parent].push(node);
            }
        }

        let mut nodes = Vec::new();
        let mut pending = Vec::from_iter((!kept.is_empty()).then_some(0));
        while let Some(node) = pending.pop() {
            nodes.extend(kept[node].take());
            pending.extend(children[node].iter().rev());
        }
        if !profile.is_plain(event) {
            let verdicts = profile.judge(event, &NodeSets::new(profile, order, &nodes));
            for (node, verdicts) in nodes.iter_mut().zip(verdicts) {
                node.weights.settle(verdicts);
            }
        }
        Self {
            omitted: count_nodes(&paths) - nodes.len(),
            nodes,
        }
    }
}

/// The stacks below each node.
struct NodeSets<'a> {
    profile: &'a Profile,
    order: Order,
    nodes: &'a [Node],
    /// Each node, by its parent and what it stands for.
    children: FxHashMap<(Option<u32>, NodeKind), u32>,
}

impl<'a> NodeSets<'a> {
    fn new(profile: &'a Profile, order: Order, nodes: &'a [Node]) -> Self {
        let mut ancestors = Vec::new();
        let children = (0..).zip(nodes).map(|(number, node)| {
            ancestors.truncate(node.depth);
            let key = (ancestors.last().copied(), node.kind);
            ancestors.push(number);
            (key, number)
        });
        Self {
            profile,
            order,
            nodes,
            children: children.collect(),
        }
    }
}

impl StackSets for NodeSets<'_> {
    fn count(&self) -> usize {
        self.nodes.len()
    }

    fn holding(&self, stack: &Stack, sets: &mut Vec<u32>) {
        let (path, mut node) = (Path::new(self.profile, stack, self.order), None);
        sets.extend(path.kinds().map_while(|kind| {
            node = self.children.get(&(node, kind)).copied();
            node
        }));
    }

    fn is_code(&self, set: usize) -> bool {
        matches!(self.nodes[set].kind, NodeKind::Code(_))
    }
}

fn count_nodes(sorted: &[Path]) -> usize {
    let shared = |[a, b]: &[Path; 2]| a.kinds().zip(b.kinds()).take_while(|(a, b)| a == b).count();
    let all: usize = sorted.iter().map(|path| path.kinds().count()).sum();
    all - sorted.array_windows().map(shared).sum::<usize>()
}
