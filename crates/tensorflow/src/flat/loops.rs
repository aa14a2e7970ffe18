//! Turns a frame of `Enter`, `Merge`, `Switch`, `NextIteration` and `Exit` nodes into a `While`.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::{Edge, Graph, argument, edges, function_attr, new_node, operands, suffixed, unknown_types};
use crate::error::{Fault, malformed};
use crate::import::Library;
use crate::proto::{Attr, Node, text};

/// Replaces the graph's first loop, and says whether it had one. Loops inside it go with it.
pub fn outline_first(graph: &mut Graph, library: &mut Library, depth: usize) -> Result<bool, Fault> {
    let Some(condition) = graph.nodes().iter().find(|node| node.op == "LoopCond").cloned() else { return Ok(false) };
    let broken = || malformed!("the loop of `{}` is not whole", text(&condition.name));
    let is_gate =
        |node: &&Node| is(node, "Switch") && graph.producer(node, 1).is_some_and(|own| own.name == condition.name);
    let gates: Vec<&Node> = graph.nodes().iter().filter(is_gate).collect();
    let entered = |merge: &Node| (0..2).filter_map(|side| graph.producer(merge, side)).find(|node| is(node, "Enter"));
    let frame = gates.iter().find_map(|gate| frame_of(entered(graph.producer(gate, 0)?)?)).ok_or_else(broken)?;
    let enters: Vec<&Node> =
        graph.nodes().iter().filter(|node| frame_of(node).is_some_and(|own| own == frame)).collect();

    // Each value that enters is carried. A merge and its gate stand for it inside, and the merge names its next value.
    let mut slots: FxHashMap<Bytes, usize> = enters.iter().map(|enter| enter.name.clone()).zip(0..).collect();
    let mut next: Vec<Edge> = enters.iter().map(|enter| Edge::result(&enter.name, 0)).collect();
    for merge in graph.nodes().iter().filter(|node| is(node, "Merge")) {
        let slot = entered(merge).and_then(|enter| slots.get(&enter.name).copied());
        let back = (0..2).filter_map(|side| graph.producer(merge, side)).find(|node| is(node, "NextIteration"));
        if let Some((slot, back)) = slot.zip(back) {
            slots.insert(merge.name.clone(), slot);
            next[slot] = Edge::result(&back.name, 0);
        }
    }
    for gate in &gates {
        let slot = graph.producer(gate, 0).and_then(|merge| slots.get(&merge.name)).ok_or_else(broken)?;
        slots.insert(gate.name.clone(), *slot);
    }

    let name = suffixed(&condition.name, "_loop");
    let mut outline = |roots: &[Edge], role: &str| {
        let cut = |edge: &Edge| slots.get(&edge.node).map(|&slot| edge.port.map(|_| argument(slot)));
        let mut body = graph.needed_by(roots, cut)?;
        // These only marked where a turn ends.
        for root in roots.iter().filter(|root| !slots.contains_key(&root.node)) {
            let marker = body.graph.get(&root.node).ok_or_else(broken)?;
            body.graph.put(Node { op: "Identity".into(), ..marker.clone() });
        }
        body.define_nested(library, &suffixed(&name, role), enters.len(), depth + 1).map(function_attr)
    };
    let (test, step) = (outline(&[Edge::result(&condition.name, 0)], "_cond")?, outline(&next, "_body")?);
    let starts: Vec<Edge> =
        enters.iter().map(|enter| operands(enter).next().ok_or_else(broken)).collect::<Result<_, _>>()?;
    let waits = enters.iter().flat_map(|enter| edges(enter)).filter(|edge| edge.port.is_none());
    let attrs = vec![("T", unknown_types(enters.len())), ("cond", test), ("body", step)];
    let mut replacements = vec![new_node(&name, "While", starts.into_iter().chain(waits), attrs)];
    for exit in graph.nodes().iter().filter(|node| is(node, "Exit")) {
        if let Some(&slot) = graph.producer(exit, 0).and_then(|gate| slots.get(&gate.name)) {
            replacements.push(new_node(&exit.name, "Identity", [Edge::result(&name, slot)], Vec::new()));
        }
    }
    replacements.push(new_node(&condition.name, "NoOp", [], Vec::new()));
    replacements.into_iter().for_each(|node| graph.put(node));
    Ok(true)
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
