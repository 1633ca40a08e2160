//! A call tree as the page's script takes it.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::Serialize;

use crate::analysis::profile::{EventId, Profile};
use crate::analysis::{CallTree, NodeKind};
use crate::view::columns::library;
use crate::view::text::{UNKNOWN, printable};

/// What the frames of one function or command show.
#[derive(Serialize)]
struct Caption {
    name: String,
    library: String,
    kind: &'static str,
    inlined: bool,
}

/// Its depth, caption, samples, period and ratios: an array, which keeps the page small.
#[derive(Serialize)]
struct Node(usize, usize, u64, u64, Vec<Option<f32>>);

/// The data of a flame graph.
#[derive(Serialize)]
pub struct Flame {
    labels: Vec<Caption>,
    nodes: Vec<Node>,
    omitted: usize,
}

impl Flame {
    /// Keeps the `most` widest nodes.
    pub fn new(profile: &Profile, event: EventId, most: usize) -> Self {
        let tree = CallTree::new(profile, event, most);
        let mut kinds: IndexSet<NodeKind, FxBuildHasher> = IndexSet::default();
        let nodes = tree.nodes.iter().map(|node| {
            let (weights, ratios) = (&node.weights, profile.event(event).ratios());
            let ratios = ratios.map(|(index, ratio)| Some(weights.value(index, ratio)? as f32));
            let (caption, _) = kinds.insert_full(node.kind);
            Node(
                node.depth,
                caption,
                weights.samples,
                weights.period,
                ratios.collect(),
            )
        });
        Self {
            nodes: nodes.collect(),
            labels: kinds.iter().map(|&kind| caption(kind, profile)).collect(),
            omitted: tree.omitted,
        }
    }
}

fn caption(node: NodeKind, profile: &Profile) -> Caption {
    let caption = |name: &str, library: &str, kind, inlined| Caption {
        name: printable(name).into(),
        library: printable(library).into(),
        kind,
        inlined,
    };
    match node {
        NodeKind::Root => caption("all", "", "process", false),
        NodeKind::Task(id) => {
            let name = profile.task(id).comm.as_deref();
            caption(name.unwrap_or(UNKNOWN), "", "process", false)
        }
        NodeKind::Code(id) => {
            let code = profile.code(id);
            let name = code.symbol.as_deref().unwrap_or(library(code));
            let kind = if code.kernel { "kernel" } else { "user" };
            caption(name, library(code), kind, code.inlined)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::fixture::profile;

    /// The narrowest nodes go first, and their callers keep their width.
    #[test]
    fn pruning_keeps_the_widest() {
        let profile = profile(&[("main a x", 1), ("main b", 20), ("main c d", 50)]);
        let flame = Flame::new(&profile, profile.sampled().next().unwrap(), 6);
        let nodes = flame.nodes[2..].iter();
        let nodes = nodes.map(|node| (node.0, flame.labels[node.1].name.as_str(), node.3));
        let expected = [(2, "main", 71), (3, "c", 50), (4, "d", 50), (3, "b", 20)];
        assert_eq!(
            (nodes.collect::<Vec<_>>(), flame.omitted),
            (expected.into(), 2)
        );
    }
}
