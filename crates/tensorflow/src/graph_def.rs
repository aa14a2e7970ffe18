//! Reads a GraphDef, binary or text: a frozen graph, as TensorFlow 1 shipped models.

use bytes::Bytes;
use rustc_hash::FxHashSet;
use tensmith_ir::{Module, TensorType, Type};

use crate::error::Fault;
use crate::flat::{self, Edge, Feed, FlatEntry, Graph};
use crate::import::{Importer, Library};
use crate::proto::{self, Attr, Node, text};
use crate::{Escapes, ReadError, tensor};

/// Before this version of the format, an empty shape meant an unknown one.
const FIRST_WITH_SCALAR_PLACEHOLDERS: i32 = 22;
/// Nothing reads these, and yet they are no outputs.
const NOT_OUTPUTS: &[&str] =
    &["Assert", "Assign", "Const", "InitializeTable", "LookupTableImport", "NoOp", "Placeholder", "Save"];

/// A graph, decoded but not yet imported.
pub struct GraphDef(proto::Graph);

impl GraphDef {
    /// The graph in `bytes`, unless they hold something else.
    pub fn from_binary(bytes: &Bytes) -> Option<Self> {
        let is_named = |node: &Node| !node.name.is_empty() && node.op.first().is_some_and(u8::is_ascii_graphic);
        proto::decode::<proto::Graph>(bytes).ok().filter(|graph| graph.nodes.first().is_some_and(is_named)).map(Self)
    }

    /// The graph in protobuf's text format, unless `source` does not begin like one.
    pub fn from_text(source: &str) -> Option<Result<Self, ReadError>> {
        let encoded = proto::graph_from_text(source)?;
        let decoded = encoded.and_then(|bytes| Ok(proto::decode(&bytes.into())?));
        Some(decoded.map(Self).map_err(|fault| fault.at("the text")))
    }

    /// The module whose signature `serving_default` computes `outputs` from `inputs`, each `node` or `node:index`.
    ///
    /// With no outputs they are the nodes that nothing reads, and with no inputs, the placeholders that those need.
    pub fn import(self, inputs: &[String], outputs: &[String], escapes: Escapes) -> Result<Module, ReadError> {
        let Self(proto::Graph { nodes, library, versions }) = self;
        let located = |fault: Fault| fault.at("the graph");
        let (graph, mut library): (Graph, _) =
            (nodes.into_iter().collect(), Library::new(library).map_err(|cause| located(cause.into()))?);
        let outputs = if outputs.is_empty() { unread(&graph) } else { find(&graph, outputs)? };
        let inputs =
            if inputs.is_empty() { placeholders(&graph, &outputs).map_err(located)? } else { find(&graph, inputs)? };
        if outputs.is_empty() {
            return Err(ReadError::NoOutputs);
        }
        let feed = |edge: Edge| Ok(Feed { name: name_of(&edge), ty: type_of(&graph, &edge, versions.producer)?, edge });
        let feeds = inputs.into_iter().map(feed).collect::<Result<_, _>>().map_err(located)?;
        let fetches = outputs.into_iter().map(|edge| (name_of(&edge), edge)).collect();
        let entry = FlatEntry::new(&graph, &mut library, "serving_default", feeds, fetches).map_err(located)?;
        let mut importer = Importer::new(&library, &[], escapes);
        entry.import(&mut importer);
        importer.finish()
    }
}

fn name_of(edge: &Edge) -> String {
    text(&edge.spelt()).into()
}

fn find(graph: &Graph, names: &[String]) -> Result<Vec<Edge>, ReadError> {
    let edge = |name: &String| {
        let found = Some(Edge::parse(&name.clone().into()))
            .filter(|edge| edge.port.is_some() && graph.get(&edge.node).is_some());
        found.ok_or_else(|| {
            let inputs =
                graph.nodes().iter().filter(|node| flat::is_placeholder(node)).map(|node| text(&node.name).into());
            ReadError::UnknownNode {
                wanted: name.clone(),
                inputs: inputs.collect(),
                outputs: unread(graph).iter().map(name_of).collect(),
            }
        })
    };
    names.iter().map(edge).collect()
}

fn unread(graph: &Graph) -> Vec<Edge> {
    let read: FxHashSet<Bytes> = graph.nodes().iter().flat_map(flat::edges).map(|edge| edge.node).collect();
    let is_output =
        |node: &&Node| !read.contains(&node.name) && !NOT_OUTPUTS.iter().any(|op| node.op.starts_with(op.as_bytes()));
    graph.nodes().iter().filter(is_output).map(|node| Edge::result(&node.name, 0)).collect()
}

fn placeholders(graph: &Graph, outputs: &[Edge]) -> Result<Vec<Edge>, Fault> {
    let needed = graph.needed_by(outputs)?.graph;
    Ok(needed
        .nodes()
        .iter()
        .filter(|node| flat::is_placeholder(node))
        .map(|node| Edge::result(&node.name, 0))
        .collect())
}

/// What a node's attributes say of a result's type.
fn type_of(graph: &Graph, edge: &Edge, producer: i32) -> Result<Type, Fault> {
    let node = graph.get(&edge.node).expect("the edge was found");
    let keys = ["dtype", "DstT", "out_type", "output_type", "Tparams", "T"];
    let Some(Attr::Type(dtype)) = keys.iter().find_map(|key| node.attr(key.as_bytes()).transpose()).transpose()? else {
        return Err(Fault::Unsupported(format!("feeding `{}`, which does not state its type,", name_of(edge))));
    };
    let shape = match (node.attr(b"shape")?, node.attr(b"_output_shapes")?) {
        (Some(Attr::Shape(shape)), _) if !shape.dims.is_empty() || producer >= FIRST_WITH_SCALAR_PLACEHOLDERS => {
            tensor::shape(&shape)
        }
        (_, Some(Attr::List(list))) => edge.port.and_then(|port| tensor::shape(list.shapes.get(port)?)),
        _ => None,
    };
    let element = tensor::element_type(dtype);
    Ok(shape.map_or(Type::Unranked(element.clone()), |shape| TensorType::new(element, shape).into()))
}
