//! The variables of a flat graph: how they are read and assigned, and where a checkpoint has them.

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Edge, Graph, edges, new_node, operands, suffixed};
use crate::proto::{Attr, Node};

/// Each assignment to a reference, and the op that does the same to a resource.
const ASSIGNMENTS: &[(&str, &str)] = &[
    ("Assign", "AssignVariableOp"),
    ("AssignAdd", "AssignAddVariableOp"),
    ("AssignSub", "AssignSubVariableOp"),
    ("ScatterAdd", "ResourceScatterAdd"),
    ("ScatterSub", "ResourceScatterSub"),
    ("ScatterUpdate", "ResourceScatterUpdate"),
];

/// Gives each variable a handle that has its node's name. An old variable is a reference, which some ops pass on and
/// others assign to. Any other op gets a read in its place, when that op runs.
pub fn use_resources(graph: &mut Graph, results: &[Edge]) {
    let is_variable = |node: &Node| node.op == "Variable" || node.op == "VariableV2";
    let mut references = FxHashSet::<Bytes>::default();
    let takes_reference = |node: &Node, references: &FxHashSet<Bytes>| {
        operands(node).next().is_some_and(|first| references.contains(&first.node))
    };
    // An op stands after its operands, but for those that close a loop.
    for node in &graph.nodes {
        let is_snapshot = node.op == "Identity"
            && node.name.ends_with(b"/read")
            && results.iter().all(|result| result.node != node.name);
        let passes_on = is_snapshot || node.op == "RefEnter" || node.op == "RefSwitch";
        if is_variable(node) || (passes_on && takes_reference(node, &references)) {
            references.insert(node.name.clone());
        }
    }
    for node in graph.nodes.clone() {
        let assignment = ASSIGNMENTS.iter().find(|(old, _)| node.op == old && takes_reference(&node, &references));
        let mut inputs: Vec<Edge> = edges(&node).collect();
        let kept = usize::from(assignment.is_some() || references.contains(&node.name));
        for (index, input) in inputs.iter_mut().enumerate().skip(kept) {
            if input.port.is_some() && references.contains(&input.node) {
                let name = suffixed(&node.name, &format!("/read_{index}"));
                let waits = edges(&node).filter(|edge| edge.port.is_none());
                graph.put(new_node(&name, "ReadVariableOp", [input.clone()].into_iter().chain(waits), Vec::new()));
                *input = Edge::result(&name, 0);
            }
        }
        if is_variable(&node) || node.op == "VarHandleOp" {
            graph.put(new_node(&node.name, "VarHandleOp", [], vec![("shared_name", Attr::String(node.name.clone()))]));
        } else if let Some(&(_, op)) = assignment {
            let (name, handle) = (suffixed(&node.name, "/assign"), inputs[0].clone());
            graph.put(new_node(&name, op, inputs, Vec::new()));
            graph.put(new_node(&node.name, "ReadVariableOp", [handle, Edge::after(&name)], Vec::new()));
        } else {
            graph.put(Node { inputs: inputs.iter().map(Edge::spelt).collect(), ..node });
        }
    }
}

/// The checkpoint's key for each variable that the graph restores, by the name of the variable's node.
pub fn checkpoint_keys(graph: &Graph) -> FxHashMap<Bytes, Bytes> {
    let mut lists = FxHashMap::default();
    let mut restored = |assignment: &Node| {
        let (variable, value) = (operands(assignment).next()?, graph.origin(operands(assignment).nth(1)?));
        let restore = graph.get(&value.node).filter(|node| node.op == "RestoreV2")?;
        let keys = lists.entry(value.node).or_insert_with(|| match graph.producer(restore, 1)?.attr(b"value") {
            Ok(Some(Attr::Tensor(keys))) => Some(keys.strings),
            _ => None,
        });
        Some((variable.node, keys.as_ref()?.get(value.port?)?.clone()))
    };
    graph
        .nodes
        .iter()
        .filter(|node| node.op == "Assign" || node.op == "AssignVariableOp")
        .filter_map(&mut restored)
        .collect()
}
