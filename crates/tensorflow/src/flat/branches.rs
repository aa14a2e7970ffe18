//! Turns the `Switch` and `Merge` nodes of a graph without loops into `If`s.
//!
//! A node runs only on one side of a switch if anything that it needs does. The nodes under the outermost switches
//! fall into connected groups, and each group with its merges is one `If`.

use rustc_hash::FxHashMap;

use super::loops::is;
use super::{Cut, Edge, Graph, argument, edges, function_attr, new_node, operands, suffixed, unknown_types};
use crate::error::{Fault, malformed};
use crate::import::Library;
use crate::proto::{Node, text};

/// When a node runs, if not always.
#[derive(Clone, PartialEq)]
struct Guard {
    /// The outermost predicate, and the value that it must have.
    predicate: Edge,
    side: bool,
    /// How many predicates there are in all.
    depth: usize,
}

/// What the two sides of a branch need from outside it.
#[derive(Default)]
struct Outside {
    /// One for each argument.
    values: Vec<Edge>,
    slots: FxHashMap<Edge, usize>,
    /// The control edges.
    waits: Vec<Edge>,
}

impl Outside {
    fn argument_for(&mut self, value: Edge) -> Edge {
        let slot = self.slots.entry(value.clone()).or_insert_with(|| {
            self.values.push(value);
            self.values.len() - 1
        });
        argument(*slot)
    }
}

/// Replaces every outermost branch, and says whether there was any.
pub fn outline_all(graph: &mut Graph, library: &mut Library, depth: usize) -> Result<bool, Fault> {
    if !graph.nodes().iter().any(|node| is(node, "Merge")) {
        return Ok(false);
    }
    let guards = guards(graph)?;
    let mut groups = tensmith_ir::Sets::new(graph.nodes().len());
    for (place, node) in graph.nodes().iter().enumerate() {
        let guarded =
            edges(node).filter_map(|edge| graph.places.get(&edge.node)).filter(|&&from| guards[from].is_some());
        for &from in guarded {
            groups.join(place, from);
        }
    }
    let mut merges = std::collections::BTreeMap::<usize, Vec<&Node>>::new();
    for (place, merge) in
        graph.nodes().iter().enumerate().filter(|&(place, node)| is(node, "Merge") && guards[place].is_none())
    {
        merges.entry(groups.find(place)).or_default().push(merge);
    }
    let replacements = merges.values().map(|merges| outline(graph, &guards, merges, library, depth));
    replacements.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().for_each(|node| graph.put(node));
    Ok(true)
}

/// The nodes that take the place of one group's merges.
fn outline(
    graph: &Graph,
    guards: &[Option<Guard>],
    merges: &[&Node],
    library: &mut Library,
    depth: usize,
) -> Result<Vec<Node>, Fault> {
    let first = merges[0];
    let Some(Guard { predicate, .. }) = operands(first).find_map(|edge| guard_of(graph, guards, &edge)) else {
        // With nothing to choose by, a merge takes whichever operand comes first.
        return Ok(vec![new_node(&first.name, "Identity", operands(first).take(1), Vec::new())]);
    };
    let mut outside = Outside::default();
    let mut cut = |edge: &Edge| {
        let place = graph.places.get(&edge.node).copied();
        if place.is_some_and(|place| guards[place].is_some()) {
            return Cut::Follow;
        } else if edge.port.is_none() {
            outside.waits.push(edge.clone());
            return Cut::Drop;
        }
        let switch = place.map(|place| &graph.nodes[place]).filter(|node| is(node, "Switch"));
        let source = switch.and_then(|switch| operands(switch).next()).unwrap_or(edge.clone());
        Cut::Replace(outside.argument_for(source))
    };
    let mut body = |side: bool| {
        let is_on_side = |edge: &Edge| {
            guard_of(graph, guards, edge).is_some_and(|guard| (guard.side, &guard.predicate) == (side, &predicate))
        };
        let result = |merge: &&Node| {
            operands(merge)
                .find(is_on_side)
                .ok_or_else(|| Fault::Unsupported(format!("`{}`, which merges no `tf.cond`,", text(&merge.name))))
        };
        graph.cut_out(&merges.iter().map(result).collect::<Result<Vec<_>, _>>()?, &mut cut)
    };
    let (then, otherwise, name) = (body(true)?, body(false)?, suffixed(&first.name, "_branch"));
    let mut attrs = vec![("Tout", unknown_types(merges.len()))];
    for (role, body) in [("then_branch", then), ("else_branch", otherwise)] {
        attrs.push((
            role,
            function_attr(body.define_nested(library, &suffixed(&name, role), outside.values.len(), depth + 1)?),
        ));
    }

    let result =
        |(index, merge): (usize, &&Node)| new_node(&merge.name, "Identity", [Edge::result(&name, index)], Vec::new());
    let branch = new_node(&name, "If", [predicate].into_iter().chain(outside.values).chain(outside.waits), attrs);
    Ok(merges.iter().enumerate().map(result).chain([branch]).collect())
}

/// When the value of an edge exists.
fn guard_of(graph: &Graph, guards: &[Option<Guard>], edge: &Edge) -> Option<Guard> {
    let place = *graph.places.get(&edge.node)?;
    match (guards[place].clone(), edge.port.filter(|_| is(&graph.nodes[place], "Switch"))) {
        (own, None) => own,
        (Some(own), Some(_)) => Some(Guard { depth: own.depth + 1, ..own }),
        (None, Some(port)) => {
            Some(Guard { predicate: graph.origin(operands(&graph.nodes[place]).nth(1)?), side: port == 1, depth: 1 })
        }
    }
}

/// When each node runs.
fn guards(graph: &Graph) -> Result<Vec<Option<Guard>>, Fault> {
    let mut guards = vec![None; graph.nodes.len()];
    for place in in_order(graph)? {
        let node = &graph.nodes[place];
        let deepest = edges(node).filter_map(|edge| guard_of(graph, &guards, &edge)).max_by_key(|guard| guard.depth);
        let guard = deepest.map(|guard| Guard { depth: guard.depth - usize::from(is(node, "Merge")), ..guard });
        guards[place] = guard.filter(|guard| guard.depth > 0);
    }
    Ok(guards)
}

/// The places of the nodes, each after those that it needs.
fn in_order(graph: &Graph) -> Result<Vec<usize>, Fault> {
    let (mut readers, mut waiting) = (vec![Vec::new(); graph.nodes.len()], vec![0; graph.nodes.len()]);
    for (place, node) in graph.nodes.iter().enumerate() {
        for &from in edges(node).filter_map(|edge| graph.places.get(&edge.node)) {
            readers[from].push(place);
            waiting[place] += 1;
        }
    }
    let (mut ready, mut order): (Vec<usize>, _) =
        ((0..waiting.len()).filter(|&place| waiting[place] == 0).collect(), Vec::new());
    while let Some(place) = ready.pop() {
        order.push(place);
        for &reader in &readers[place] {
            waiting[reader] -= 1;
            ready.extend((waiting[reader] == 0).then_some(reader));
        }
    }
    if order.len() == graph.nodes.len() { Ok(order) } else { Err(malformed!("it has a cycle that is no loop")) }
}
