//! A section's stacks as a tree of bounded size.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use serde::Serialize;

use crate::view::profile::{CodeId, Labeller, OriginId, Section, Tally};
use crate::view::{UNKNOWN, printable};

/// What a node stands for. Commands hang from the root, and code from them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Root,
    Command(OriginId),
    Code(CodeId),
}

#[derive(Serialize)]
struct Label {
    name: String,
    library: String,
    kind: &'static str,
    inlined: bool,
}

/// Its depth, label, samples, period and ratios: an array, which keeps the page small.
#[derive(Serialize)]
struct Node(usize, usize, u64, u64, Vec<Option<f32>>);

/// The data of a flame graph.
#[derive(Serialize)]
pub struct Flame {
    labels: Vec<Label>,
    /// Each node is followed by its descendants, the widest child first.
    nodes: Vec<Node>,
    /// The nodes that were too narrow to keep. Their samples still count in their ancestors.
    omitted: usize,
}

impl Flame {
    /// Keeps the `most` widest nodes.
    pub fn new(section: &Section, labeller: &Labeller, most: usize) -> Self {
        // By parent's position and step. A parent comes before its children.
        let mut tree: IndexMap<(usize, Step), Tally, FxBuildHasher> = IndexMap::default();
        for stack in section.stacks() {
            let code = stack.frames.iter().rev().map(|&id| Step::Code(id));
            let mut parent = 0;
            for step in [Step::Root, Step::Command(stack.origin)]
                .into_iter()
                .chain(code)
            {
                let node = tree.entry((parent, step));
                parent = node.index();
                node.or_default().add(stack.tally);
            }
        }

        // The sort is stable and no child is wider than its parent, so no kept node is an orphan.
        let mut widest: Vec<usize> = (1..tree.len()).collect();
        widest.sort_by_key(|&node| Reverse(tree[node].period));
        let mut children = vec![Vec::new(); tree.len()];
        for &node in widest.iter().take(most.saturating_sub(1)).rev() {
            children[tree.keys()[node].0].push(node);
        }

        let mut steps: IndexSet<Step, FxBuildHasher> = IndexSet::default();
        let mut nodes = Vec::new();
        let mut pending = vec![(0, 0)];
        while let Some((node, depth)) = pending.pop()
            && let Some((&(_, step), tally)) = tree.get_index(node)
        {
            let ratios = tally
                .ratios(&section.measures)
                .map(|ratio| Some(ratio? as f32));
            let (label, _) = steps.insert_full(step);
            nodes.push(Node(
                depth,
                label,
                tally.samples,
                tally.period,
                ratios.collect(),
            ));
            pending.extend(children[node].iter().map(|&child| (child, depth + 1)));
        }
        Self {
            labels: steps.iter().map(|&step| label(step, labeller)).collect(),
            omitted: tree.len() - nodes.len(),
            nodes,
        }
    }
}

fn label(step: Step, labeller: &Labeller) -> Label {
    let label = |name: &str, library: &str, kind, inlined| Label {
        name: printable(name).into(),
        library: printable(library).into(),
        kind,
        inlined,
    };
    match step {
        Step::Root => label("all", "", "process", false),
        Step::Command(id) => {
            let name = labeller.origin(id).comm.as_deref();
            label(name.unwrap_or(UNKNOWN), "", "process", false)
        }
        Step::Code(id) => {
            let code = labeller.code(id);
            let name = code.symbol.as_deref().unwrap_or(code.library());
            let kind = if code.kernel { "kernel" } else { "user" };
            label(name, code.library(), kind, code.inlined)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::profile::fixture::profile;

    /// The narrowest nodes go first, and their callers keep their width.
    #[test]
    fn pruning_keeps_the_widest() {
        let (profile, labeller) = profile(&[("main a x", 1), ("main b", 20), ("main c d", 50)]);
        let flame = Flame::new(&profile.sections[0], &labeller, 6);
        let nodes = flame.nodes[2..].iter();
        let nodes = nodes.map(|node| (node.0, flame.labels[node.1].name.as_str(), node.3));
        let expected = [(2, "main", 71), (3, "c", 50), (4, "d", 50), (3, "b", 20)];
        assert_eq!(
            (nodes.collect::<Vec<_>>(), flame.omitted),
            (expected.into(), 2)
        );
    }
}
