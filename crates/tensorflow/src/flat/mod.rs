//! Flat graphs, as TensorFlow 1 writes them and as the top level of any SavedModel has one.
//!
//! The part of a graph between some feeds and fetches is made into library functions of TensorFlow 2's kind, with
//! resource variables, `If` and `While`. From there on, it is imported like any other.

mod branches;
mod entry;
mod loops;
mod variables;

use bytes::Bytes;
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::entry::{Feed, FlatEntry, define_resources, is_placeholder};
pub use self::variables::checkpoint_keys;
use crate::error::{Fault, malformed};
use crate::import::Library;
use crate::proto::{ArgDef, Attr, AttrList, AttrValue, Entry, Function, Node, OpDef, Reference, text};

/// How deep branches and loops may nest.
const MAX_NESTING: usize = 24;

/// What an edge leads from: a result of a node, or with no port, the node's having run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub node: Bytes,
    pub port: Option<usize>,
}

impl Edge {
    /// Reads `node`, `node:port` or `^node`.
    pub fn parse(edge: &Bytes) -> Self {
        if edge.starts_with(b"^") {
            return Self { node: edge.slice(1..), port: None };
        }
        let colon = edge.iter().rposition(|&byte| byte == b':');
        match colon.and_then(|colon| Some((colon, text(&edge[colon + 1..]).parse().ok()?))) {
            Some((colon, port)) => Self::result(&edge.slice(..colon), port),
            None => Self::result(edge, 0),
        }
    }

    pub fn result(node: &Bytes, port: usize) -> Self {
        Self { node: node.clone(), port: Some(port) }
    }

    pub fn after(node: &Bytes) -> Self {
        Self { node: node.clone(), port: None }
    }

    pub fn spelt(&self) -> Bytes {
        match self.port {
            None => [b"^", &self.node[..]].concat().into(),
            Some(0) => self.node.clone(),
            Some(port) => suffixed(&self.node, &format!(":{port}")),
        }
    }
}

/// Nodes by name, in the file's order.
#[derive(Clone, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    places: FxHashMap<Bytes, usize>,
}

impl FromIterator<Node> for Graph {
    fn from_iter<I: IntoIterator<Item = Node>>(nodes: I) -> Self {
        let mut graph = Self::default();
        nodes.into_iter().for_each(|node| graph.put(node));
        graph
    }
}

impl Graph {
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn get(&self, name: &[u8]) -> Option<&Node> {
        self.places.get(name).map(|&place| &self.nodes[place])
    }

    /// Adds a node, or replaces the one of its name.
    pub fn put(&mut self, node: Node) {
        match *self.places.entry(node.name.clone()).or_insert(self.nodes.len()) {
            place if place < self.nodes.len() => self.nodes[place] = node,
            _ => self.nodes.push(node),
        }
    }

    /// The node that gives an operand of `node`.
    fn producer(&self, node: &Node, operand: usize) -> Option<&Node> {
        self.get(&operands(node).nth(operand)?.node)
    }

    /// An edge followed back through any `Identity`.
    fn origin(&self, edge: Edge) -> Edge {
        let identity = |edge: &Edge| operands(self.get(&edge.node).filter(|node| node.op == "Identity")?).next();
        std::iter::successors(Some(edge), identity).take(self.nodes.len() + 1).last().expect("it starts with one")
    }

    /// All nodes that `roots` need, in order.
    pub fn needed_by(&self, roots: &[Edge]) -> Result<Body, Fault> {
        self.cut_out(roots, |_| Cut::Follow)
    }

    /// The nodes that `roots` need, in order, as far back as `cut` follows their edges.
    fn cut_out(&self, roots: &[Edge], mut cut: impl FnMut(&Edge) -> Cut) -> Result<Body, Fault> {
        let (mut pending, mut seen, mut found) = (Vec::new(), FxHashSet::default(), Vec::new());
        let mut follow = |edges: Vec<Edge>, pending: &mut Vec<usize>| {
            let mut kept = Vec::new();
            for edge in edges {
                match cut(&edge) {
                    Cut::Follow => {
                        let missing = || malformed!("there is no node `{}`", text(&edge.node));
                        let place = *self.places.get(&edge.node).ok_or_else(missing)?;
                        pending.extend(seen.insert(place).then_some(place));
                        kept.push(edge);
                    }
                    Cut::Replace(replacement) => kept.push(replacement),
                    Cut::Drop => {}
                }
            }
            Ok::<_, Fault>(kept)
        };
        let roots = follow(roots.to_vec(), &mut pending)?;
        while let Some(place) = pending.pop() {
            let inputs = follow(edges(&self.nodes[place]).collect(), &mut pending)?;
            found.push((place, Node { inputs: inputs.iter().map(Edge::spelt).collect(), ..self.nodes[place].clone() }));
        }
        found.sort_by_key(|&(place, _)| place);
        Ok(Body { graph: found.into_iter().map(|(_, node)| node).collect(), roots })
    }
}

/// What becomes of an edge when a part of a graph is cut out.
enum Cut {
    /// Its node belongs to the part.
    Follow,
    /// It comes from outside, and this stands for it.
    Replace(Edge),
    /// It only waits for something outside.
    Drop,
}

/// A graph whose nodes are all needed. Its edges may also lead from [`argument`]s.
pub struct Body {
    pub graph: Graph,
    /// Its results, and the nodes that run for their effects.
    roots: Vec<Edge>,
}

/// The edge from a function's argument. No node has such a name.
pub fn argument(index: usize) -> Edge {
    Edge::result(&format!("<{index}>").into(), 0)
}

fn is_argument(edge: &Edge) -> bool {
    edge.node.starts_with(b"<")
}

impl Body {
    /// Makes some nodes run for their effects, ahead of all that need not go first.
    pub fn run_first(&mut self, first: Body) {
        self.graph = first.graph.nodes.into_iter().chain(std::mem::take(&mut self.graph.nodes)).collect();
        self.roots.extend(first.roots);
    }

    /// Adds it to the library as a function with so many arguments, and gives that function's name.
    pub fn define(mut self, library: &mut Library, name: &[u8], arguments: usize) -> Result<Bytes, Fault> {
        variables::use_resources(&mut self.graph, &self.roots);
        self.define_nested(library, name, arguments, 0)
    }

    fn define_nested(
        mut self,
        library: &mut Library,
        name: &[u8],
        arguments: usize,
        depth: usize,
    ) -> Result<Bytes, Fault> {
        if depth > MAX_NESTING {
            return Err(Fault::Unsupported(format!("nesting branches and loops more than {MAX_NESTING} deep")));
        }
        if loops::outline_all(&mut self.graph, library, depth)? {
            self.prune()?;
        }
        if branches::outline_all(&mut self.graph, library, depth)? {
            self.prune()?;
        }
        let (results, effects): (Vec<_>, Vec<_>) = self.roots.iter().partition(|root| root.port.is_some());
        let entry = |(index, value): (usize, Bytes)| Entry { key: index.to_string().into(), value };
        let returns: Vec<Entry> = results.iter().map(|result| result.spelt()).enumerate().map(entry).collect();
        let named = |name: Bytes| ArgDef { name, ..ArgDef::default() };
        let signature = OpDef {
            name: Bytes::copy_from_slice(name),
            inputs: (0..arguments).map(|index| named(argument(index).node)).collect(),
            outputs: returns.iter().map(|entry| named(entry.key.clone())).collect(),
        };
        let control_returns = effects.iter().map(|effect| effect.node.clone()).enumerate().map(entry).collect();
        Ok(library.define(Function { signature, nodes: self.graph.nodes, returns, control_returns, attrs: Vec::new() }))
    }

    fn prune(&mut self) -> Result<(), Fault> {
        let cut = |edge: &Edge| if is_argument(edge) { Cut::Replace(edge.clone()) } else { Cut::Follow };
        *self = self.graph.cut_out(&self.roots, cut)?;
        Ok(())
    }
}

/// All of a node's edges.
pub fn edges(node: &Node) -> impl Iterator<Item = Edge> {
    node.inputs.iter().map(Edge::parse)
}

/// A node's data edges.
pub fn operands(node: &Node) -> impl Iterator<Item = Edge> {
    edges(node).filter(|edge| edge.port.is_some())
}

pub fn new_node(
    name: &Bytes,
    op: &'static str,
    inputs: impl IntoIterator<Item = Edge>,
    attrs: Vec<(&'static str, Attr)>,
) -> Node {
    let attr = |(key, value): (&'static str, Attr)| Entry {
        key: key.into(),
        value: AttrValue { value: Some(value) }.encode_to_vec().into(),
    };
    let inputs = inputs.into_iter().map(|edge| edge.spelt()).collect();
    Node { name: name.clone(), op: op.into(), inputs, attrs: attrs.into_iter().map(attr).collect() }
}

fn function_attr(name: Bytes) -> Attr {
    Attr::Function(Reference { name, attrs: Vec::new() })
}

/// A list of so many types, none of them known: it tells how many results a node has.
fn unknown_types(count: usize) -> Attr {
    Attr::List(AttrList { types: vec![0; count], ..AttrList::default() }.into())
}

fn suffixed(name: &[u8], suffix: &str) -> Bytes {
    [name, suffix.as_bytes()].concat().into()
}
