//! Turns a frame of `Enter`, `Merge`, `Switch`, `NextIteration` and `Exit` nodes into a `While`.

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Cut, Edge, Graph, argument, edges, function_attr, new_node, operands, suffixed, unknown_types};
use crate::error::{Fault, malformed};
use crate::import::Library;
use crate::proto::{Attr, Node, text};

/// Replaces every outermost loop, and says whether there was any. The loops inside one go with it.
pub fn outline_all(graph: &mut Graph, library: &mut Library, depth: usize) -> Result<bool, Fault> {
    let conditions: Vec<Node> = graph.nodes().iter().filter(|node| node.op == "LoopCond").cloned().collect();
    if conditions.is_empty() {
        return Ok(false);
    }
    let mut index = Index::default();
    for (place, node) in graph.nodes().iter().enumerate() {
        frame_of(node).into_iter().for_each(|frame| index.enters.entry(frame).or_default().push(place));
        operands(node).for_each(|operand| index.readers.entry(operand.node).or_default().push(place));
    }
    let mut inner = FxHashSet::default();
    for condition in &conditions {
        if !inner.contains(&condition.name) {
            outline(graph, &index, condition, library, depth, &mut inner)?.into_iter().for_each(|node| graph.put(node));
        }
    }
    Ok(true)
}

/// The places of nodes.
#[derive(Default)]
struct Index {
    /// By the name of the frame.
    enters: FxHashMap<Bytes, Vec<usize>>,
    /// By the name of the node that they read.
    readers: FxHashMap<Bytes, Vec<usize>>,
}

/// The nodes that take the place of one loop. The conditions of the loops inside it are added to `inner`.
fn outline(
    graph: &Graph,
    index: &Index,
    condition: &Node,
    library: &mut Library,
    depth: usize,
    inner: &mut FxHashSet<Bytes>,
) -> Result<Vec<Node>, Fault> {
    let broken = || malformed!("the loop of `{}` is not whole", text(&condition.name));
    let readers = |node: &Node, op: &'static str| {
        let places = index.readers.get(&node.name).into_iter().flatten();
        places.map(|&place| &graph.nodes[place]).filter(move |reader| is(reader, op))
    };
    let operand_of = |merge: &Node, op| (0..2).filter_map(|side| graph.producer(merge, side)).find(|node| is(node, op));
    let gates: Vec<&Node> = readers(condition, "Switch").collect();
    let frame =
        gates.iter().find_map(|gate| frame_of(operand_of(graph.producer(gate, 0)?, "Enter")?)).ok_or_else(broken)?;
    let enters: Vec<&Node> = index.enters.get(&frame).into_iter().flatten().map(|&place| &graph.nodes[place]).collect();

    // Each value that enters is carried. A merge and its gate stand for it inside, and the merge names its next value.
    let mut slots: FxHashMap<Bytes, usize> = enters.iter().map(|enter| enter.name.clone()).zip(0..).collect();
    let mut next: Vec<Edge> = enters.iter().map(|enter| Edge::result(&enter.name, 0)).collect();
    for (slot, enter) in enters.iter().enumerate() {
        if let Some((merge, back)) =
            readers(enter, "Merge").find_map(|merge| Some((merge, operand_of(merge, "NextIteration")?)))
        {
            slots.insert(merge.name.clone(), slot);
            next[slot] = Edge::result(&back.name, 0);
        }
    }
    for gate in &gates {
        let slot = graph.producer(gate, 0).and_then(|merge| slots.get(&merge.name)).ok_or_else(broken)?;
        slots.insert(gate.name.clone(), *slot);
    }

    let name = suffixed(&condition.name, "_loop");
    let mut define = |roots: &[Edge], role: &str| {
        let cut = |edge: &Edge| match (slots.get(&edge.node), edge.port) {
            (None, _) => Cut::Follow,
            (Some(&slot), Some(_)) => Cut::Replace(argument(slot)),
            (Some(_), None) => Cut::Drop,
        };
        let mut body = graph.cut_out(roots, cut)?;
        // These only marked where a turn ends.
        for root in roots.iter().filter(|root| !slots.contains_key(&root.node)) {
            let marker = body.graph.get(&root.node).ok_or_else(broken)?;
            body.graph.put(Node { op: "Identity".into(), ..marker.clone() });
        }
        inner.extend(body.graph.nodes().iter().filter(|node| node.op == "LoopCond").map(|node| node.name.clone()));
        body.define_nested(library, &suffixed(&name, role), enters.len(), depth + 1).map(function_attr)
    };
    let (test, step) = (define(&[Edge::result(&condition.name, 0)], "_cond")?, define(&next, "_body")?);
    let starts: Vec<Edge> =
        enters.iter().map(|enter| operands(enter).next().ok_or_else(broken)).collect::<Result<_, _>>()?;
    let waits = enters.iter().flat_map(|enter| edges(enter)).filter(|edge| edge.port.is_none());
    let attrs = vec![("T", unknown_types(enters.len())), ("cond", test), ("body", step)];
    let mut replacements = vec![new_node(&name, "While", starts.into_iter().chain(waits), attrs)];
    for (gate, exit) in gates.iter().flat_map(|&gate| readers(gate, "Exit").map(move |exit| (gate, exit))) {
        replacements.push(new_node(&exit.name, "Identity", [Edge::result(&name, slots[&gate.name])], Vec::new()));
    }
    Ok(replacements)
}

/// Whether a node is of an op, or of its twin for references.
pub(super) fn is(node: &Node, op: &str) -> bool {
    node.op.strip_prefix(b"Ref").unwrap_or(&node.op) == op.as_bytes()
}

fn frame_of(node: &Node) -> Option<Bytes> {
    match is(node, "Enter").then(|| node.attr(b"frame_name")) {
        Some(Ok(Some(Attr::String(frame)))) => Some(frame),
        _ => None,
    }
}
