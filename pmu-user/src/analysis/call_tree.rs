//! An event's stacks as a tree of bounded size, for a flame graph.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::profile::{CodeId, EventId, Profile, TaskId, Weights};

/// What a node stands for. Tasks hang from the root, and code from them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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

/// Callers above their callees.
pub struct CallTree {
    /// Each node is followed by its descendants, the widest child first.
    pub nodes: Vec<Node>,
    /// The nodes that were too narrow to keep. Their samples still count in their ancestors.
    pub omitted: usize,
}

impl CallTree {
    /// Keeps the `most` widest nodes.
    pub fn new(profile: &Profile, event: EventId, most: usize) -> Self {
        // By parent's position and kind. A parent comes before its children.
        let mut tree: IndexMap<(usize, NodeKind), Weights, FxBuildHasher> = IndexMap::default();
        for stack in profile.stacks_of(event) {
            let code = stack.frames_or_unknown().iter().rev();
            let top = [NodeKind::Root, NodeKind::Task(stack.task)];
            let mut parent = 0;
            for kind in top.into_iter().chain(code.map(|&id| NodeKind::Code(id))) {
                let node = tree.entry((parent, kind));
                parent = node.index();
                node.or_default().add(stack.weights);
            }
        }

        // The sort is stable and no child is wider than its parent, so no kept node is an orphan.
        let mut widest: Vec<usize> = (1..tree.len()).collect();
        widest.sort_by_key(|&node| Reverse(tree[node].period));
        let mut children = vec![Vec::new(); tree.len()];
        for &node in widest.iter().take(most.saturating_sub(1)).rev() {
            children[tree.keys()[node].0].push(node);
        }

        let mut nodes = Vec::new();
        let mut pending = vec![(0, 0)];
        while let Some((node, depth)) = pending.pop()
            && let Some((&(_, kind), weights)) = tree.get_index_mut(node)
        {
            nodes.push(Node {
                depth,
                kind,
                weights: std::mem::take(weights),
            });
            pending.extend(children[node].iter().map(|&child| (child, depth + 1)));
        }
        Self {
            omitted: tree.len() - nodes.len(),
            nodes,
        }
    }
}
