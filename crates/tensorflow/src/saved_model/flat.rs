//! Reads a SavedModel that has no object graph, as TensorFlow 1 writes them.

use std::path::Path;

use tensmith_ir::{Attribute, Module, OpId};

use super::order;
use crate::bundle::Checkpoint;
use crate::error::Fault;
use crate::flat::{self, Edge, Feed, FlatEntry, Graph};
use crate::import::Library;
use crate::proto::{self, Entry, NamedTensor, text};
use crate::{ReadError, tensor};

pub fn entry_point(graph: &Graph, library: &mut Library, signature: &Entry) -> Result<FlatEntry, Fault> {
    let proto::Signature { inputs, outputs } = order::sorted_signature(signature)?;
    let edge = |tensor: &NamedTensor| Edge::parse(&tensor.info.edge.clone().into());
    let feed = |input: &NamedTensor| Feed {
        name: input.name.clone(),
        edge: edge(input),
        ty: tensor::declared_type(&input.info),
    };
    let fetches = outputs.iter().map(|output| (output.name.clone(), edge(output))).collect();
    FlatEntry::new(graph, library, &text(&signature.key), inputs.iter().map(feed).collect(), fetches)
}

/// Gives each variable its value from the checkpoint in `folder`. Its key is what the graph restores it from.
pub fn load_variables(module: &mut Module, graph: &Graph, folder: &Path) -> Result<(), ReadError> {
    let name = |op: OpId| Some((op, module[op].attributes().get("shared_name")?.as_str()?.to_owned()));
    let handles = module.walk(module.body()).into_iter().filter(|&op| module[op].name() == "tf.VarHandleOp");
    let handles: Vec<(OpId, String)> = handles.filter_map(name).collect();
    if handles.is_empty() {
        return Ok(());
    }
    let keys = flat::checkpoint_keys(graph);
    let keyed = handles
        .iter()
        .map(|(_, name)| (keys.get(name.as_bytes()).cloned().unwrap_or(name.clone().into()), name.as_str()));
    let values = Checkpoint::open(folder)?.read(keyed)?;
    for ((op, _), value) in handles.iter().zip(values) {
        module.attributes_mut(*op).set("initial_value", Attribute::Dense(value));
    }
    Ok(())
}
