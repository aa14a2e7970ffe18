//! Cuts an entry point out of a flat graph.

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Signature, Type};

use super::{Body, Cut, Edge, Graph, argument, edges, operands};
use crate::error::Fault;
use crate::import::{Importer, Library};
use crate::proto::{Node, text};

/// The ops that fill a table, which is their first operand.
const FILLERS: &[&str] = &["InitializeTable", "LookupTableImport"];

/// A signature, and the library function that does its work.
pub struct FlatEntry {
    signature: Signature,
    types: Vec<Type>,
    function: Bytes,
}

/// One of an entry point's inputs.
pub struct Feed {
    pub name: String,
    pub edge: Edge,
    pub ty: Type,
}

impl FlatEntry {
    /// The entry point `key` that computes `fetches`, each with its name, from `feeds`.
    pub fn new(
        graph: &Graph,
        library: &mut Library,
        key: &str,
        feeds: Vec<Feed>,
        fetches: Vec<(String, Edge)>,
    ) -> Result<Self, Fault> {
        let slots: FxHashMap<&Edge, usize> = feeds.iter().map(|feed| &feed.edge).zip(0..).collect();
        let cut = |edge: &Edge| match edge.port {
            Some(_) => slots.get(edge).map_or(Cut::Follow, |&slot| Cut::Replace(argument(slot))),
            None if slots.contains_key(&Edge::result(&edge.node, 0)) => Cut::Drop,
            None => Cut::Follow,
        };
        let (outputs, roots): (Vec<String>, Vec<Edge>) = fetches.into_iter().unzip();
        let mut body = graph.cut_out(&roots, cut)?;
        if let Some(unfed) = body.graph.nodes().iter().find(|node| is_placeholder(node)) {
            return Err(Fault::Unsupported(format!(
                "reading the placeholder `{}`, which is no input,",
                text(&unfed.name)
            )));
        }
        let tables = body.graph.nodes().iter().filter(|node| node.op.starts_with(b"HashTable"));
        let fillers = graph.nodes().iter().filter(|node| FILLERS.iter().any(|op| node.op.starts_with(op.as_bytes())));
        body.run_first(initializers(graph, fillers, &tables.map(|table| table.name.clone()).collect())?);
        let (inputs, types): (Vec<_>, Vec<Type>) = feeds.into_iter().map(|feed| (feed.name.into(), feed.ty)).unzip();
        let signature = Signature { key: key.into(), inputs, outputs: outputs.into_iter().map(Into::into).collect() };
        Ok(Self { function: body.define(library, format!("{key}_graph").as_bytes(), types.len())?, signature, types })
    }

    pub fn import(self, importer: &mut Importer) {
        let function = importer.entry_point(&self.signature, self.types);
        let inputs = importer.module.arguments(function.body).into();
        let results = importer.call(function.body, self.function, inputs, self.signature.outputs.len());
        function.finish(&mut importer.module, results);
    }
}

pub fn is_placeholder(node: &Node) -> bool {
    node.op == "Placeholder" || node.op == "PlaceholderV2"
}

/// Defines a function that gives the `resources` of a TensorFlow 2 model, once the node `init` has prepared them.
pub fn define_resources(
    graph: &Graph,
    library: &mut Library,
    resources: &[Edge],
    init: Option<&Edge>,
) -> Result<Bytes, Fault> {
    let steps = init
        .and_then(|init| graph.get(&init.node))
        .into_iter()
        .flat_map(edges)
        .filter_map(|step| graph.get(&step.node));
    let mut body = graph.needed_by(resources)?;
    body.run_first(initializers(graph, steps, &resources.iter().map(|resource| resource.node.clone()).collect())?);
    body.define(library, b"resources", 0)
}

/// Those of `candidates` that take one of `resources`, with all that they need.
fn initializers<'g>(
    graph: &Graph,
    candidates: impl Iterator<Item = &'g Node>,
    resources: &FxHashSet<Bytes>,
) -> Result<Body, Fault> {
    let chosen = candidates.filter(|node| operands(node).any(|operand| resources.contains(&operand.node)));
    graph.needed_by(&chosen.map(|node| Edge::after(&node.name)).collect::<Vec<_>>())
}
