//! Resolves a function's edges, and puts the nodes that it needs in an order in which they can run.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::outputs::{Registry, Results};
use crate::error::{Fault, malformed};
use crate::proto::{Function, Node, text};

/// Where a value comes from.
#[derive(Clone, Copy)]
pub enum Source {
    Argument(usize),
    /// `node` is a position in the file.
    Result {
        node: usize,
        position: usize,
    },
}

/// One node, with its edges resolved.
pub struct Step {
    /// The node's position in the file.
    pub node: usize,
    pub operands: SmallVec<[Source; 2]>,
    pub result_count: usize,
}

/// What a function does.
pub struct Schedule {
    /// The nodes that the results and the side effects need. Each follows those that it has a data or control edge
    /// from, and otherwise they keep the file's order.
    pub steps: Vec<Step>,
    pub results: Vec<Source>,
}

/// A node that the function needs.
struct Needed<'a> {
    results: Results<'a>,
    operands: SmallVec<[Source; 2]>,
    /// The nodes that must run first.
    predecessors: SmallVec<[usize; 2]>,
}

struct Resolver<'a> {
    nodes: &'a [Node],
    registry: &'a Registry<'a>,
    node_named: FxHashMap<&'a [u8], usize>,
    argument_named: FxHashMap<&'a [u8], usize>,
    needed: Vec<Option<Needed<'a>>>,
    /// The needed nodes whose own edges are still to be followed.
    pending: Vec<usize>,
}

impl Schedule {
    pub fn of<'a>(function: &'a Function, registry: &'a Registry<'a>) -> Result<Self, Fault> {
        let mut resolver = Resolver {
            nodes: &function.nodes,
            registry,
            node_named: function.nodes.iter().map(|node| &node.name[..]).zip(0..).collect(),
            argument_named: function.signature.inputs.iter().map(|input| &input.name[..]).zip(0..).collect(),
            needed: function.nodes.iter().map(|_| None).collect(),
            pending: Vec::new(),
        };
        let returns: FxHashMap<_, _> = function.returns.iter().map(|entry| (&entry.key, &entry.value)).collect();
        let results = function.signature.outputs.iter().map(|output| {
            let edge = returns.get(&output.name);
            resolver.data_edge(edge.ok_or_else(|| malformed!("nothing gives the output `{}`", text(&output.name)))?)
        });
        let results = results.collect::<Result<_, _>>()?;
        for effect in &function.control_returns {
            resolver.need(&effect.value)?;
        }
        while let Some(node) = resolver.pending.pop() {
            resolver.follow_edges(node)?;
        }
        Ok(Self { steps: in_order(resolver.needed, &function.nodes)?, results })
    }
}

impl<'a> Resolver<'a> {
    fn need(&mut self, name: &[u8]) -> Result<(usize, &mut Needed<'a>), Fault> {
        let node = *self.node_named.get(name).ok_or_else(|| malformed!("there is no node `{}`", text(name)))?;
        let needed = match &mut self.needed[node] {
            Some(needed) => needed,
            vacant => {
                self.pending.push(node);
                let results = self.registry.results_of(&self.nodes[node])?;
                vacant.insert(Needed { results, operands: SmallVec::new(), predecessors: SmallVec::new() })
            }
        };
        Ok((node, needed))
    }

    /// Resolves `argument` or `node:output:index`, or as a flat graph has it, `node` or `node:position`.
    fn data_edge(&mut self, edge: &'a [u8]) -> Result<Source, Fault> {
        let mut parts = edge.splitn(3, |&byte| byte == b':');
        let source = match (parts.next(), parts.next(), parts.next()) {
            (Some(name), Some(output), Some(index)) => {
                let (node, needed) = self.need(name)?;
                let position = text(index).parse().ok().and_then(|index| needed.results.position(output, index));
                position.map(|position| Source::Result { node, position })
            }
            (Some(name), position, _) if !self.argument_named.contains_key(edge) => {
                let (node, needed) = self.need(name)?;
                let position = position.map_or(Some(0), |position| text(position).parse().ok());
                position
                    .filter(|&position| needed.results.has(position))
                    .map(|position| Source::Result { node, position })
            }
            _ => self.argument_named.get(edge).copied().map(Source::Argument),
        };
        source.ok_or_else(|| malformed!("there is no value `{}`", text(edge)))
    }

    fn follow_edges(&mut self, node: usize) -> Result<(), Fault> {
        let (mut operands, mut predecessors) = (SmallVec::new(), SmallVec::new());
        for edge in &self.nodes[node].inputs {
            match edge.strip_prefix(b"^") {
                Some(name) if self.argument_named.contains_key(name) => {}
                Some(name) => predecessors.push(self.need(name)?.0),
                None => {
                    let source = self.data_edge(edge)?;
                    if let Source::Result { node, .. } = source {
                        predecessors.push(node);
                    }
                    operands.push(source);
                }
            }
        }
        predecessors.sort_unstable_by(|a: &usize, b| b.cmp(a));
        let needed = self.needed[node].as_mut().expect("only needed nodes are pending");
        (needed.operands, needed.predecessors) = (operands, predecessors);
        Ok(())
    }
}

/// Visits the nodes in the file's order, each after its predecessors, which it consumes from the back.
fn in_order(mut waiting: Vec<Option<Needed>>, nodes: &[Node]) -> Result<Vec<Step>, Fault> {
    let mut steps = Vec::with_capacity(nodes.len());
    let mut on_path = vec![false; nodes.len()];
    let mut path = Vec::new();
    for root in 0..nodes.len() {
        path.extend(waiting[root].take().map(|needed| (root, needed)));
        while let Some((node, mut needed)) = path.pop() {
            on_path[node] = !needed.predecessors.is_empty();
            match needed.predecessors.pop() {
                None => steps.push(Step { node, operands: needed.operands, result_count: needed.results.count() }),
                Some(predecessor) if on_path[predecessor] => {
                    return Err(malformed!("there is a cycle through `{}`", text(&nodes[predecessor].name)));
                }
                Some(predecessor) => {
                    path.push((node, needed));
                    path.extend(waiting[predecessor].take().map(|needed| (predecessor, needed)));
                }
            }
        }
    }
    Ok(steps)
}
