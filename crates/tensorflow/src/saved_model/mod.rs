//! Reads a TensorFlow 2 SavedModel: chooses the graph and the signatures, and loads only what those reach.

mod capture;
mod entry;
mod order;
#[cfg(test)]
mod tests;

use std::path::Path;

use bytes::Bytes;
use rustc_hash::FxHashMap;
use tensmith_ir::Module;

use self::capture::Captures;
use self::entry::EntryPoint;
use crate::ReadError;
use crate::error::{Fault, malformed};
use crate::file::MappedFile;
use crate::import::{Importer, Library};
use crate::proto::{self, ConcreteFunction, Entry, Graph, MetaGraph, Node, ObjectGraph, OpList, SavedModel, text};

/// The signature that names the op which fills tables, and is no entry point.
const INITIALIZER: &str = "__saved_model_init_op";

/// Which parts of a SavedModel to read.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The tags of the graph to read. With none, it is the only graph, or else the one tagged `serve`.
    pub tags: Vec<String>,
    /// The signatures to read, in this order. With none, all are read: `serving_default` first, the rest by name.
    pub signatures: Vec<String>,
}

/// Reads the SavedModel in `dir` as a module of `tf` ops.
///
/// Each signature becomes a public function that calls into the private ones, and passes them what they capture:
///
/// - a variable as `tf.VarHandleOp`, whose `shared_name` identifies it across signatures and whose `initial_value` is
///   mapped from the checkpoint;
/// - a tensor as a constant;
/// - anything else as `tf.CapturedAsset` or `tf.CapturedResource`, which stand for what is not loaded.
pub fn read_saved_model(dir: &Path, options: &ReadOptions) -> Result<Module, ReadError> {
    let file = MappedFile::open(dir.join("saved_model.pb"), |_| ReadError::NotASavedModel { dir: dir.into() })?;
    let model: SavedModel = proto::decode(&file.bytes).map_err(|cause| file.damaged(cause))?;
    if model.meta_graphs.is_empty() {
        return Err(file.damaged("it has no graph"));
    }
    let meta_graph = choose_graph(&model.meta_graphs, &options.tags)?;
    let objects = meta_graph.object_graph.as_ref().ok_or(ReadError::TensorFlow1)?;
    let signatures = choose_signatures(&meta_graph.signatures, &options.signatures)?;

    let graph: Graph = proto::decode(&meta_graph.graph).map_err(|cause| file.damaged(cause))?;
    let ops: OpList = proto::decode(&meta_graph.info.op_list).map_err(|cause| file.damaged(cause))?;
    let library = Library::new(graph.library).map_err(|cause| file.damaged(cause))?;
    let program = Program::new(&graph.nodes, &library, objects);

    let located = |key: &[u8], fault: Fault| fault.at(format!("signature `{}`", text(key)));
    let entry_point = |entry: &&Entry| EntryPoint::new(&program, entry).map_err(|fault| located(&entry.key, fault));
    let entry_points: Vec<_> = signatures.iter().map(entry_point).collect::<Result<_, _>>()?;
    let captured = entry_points.iter().flat_map(|entry_point| entry_point.captures.iter().copied());
    let captures = Captures::load(&program, captured, &dir.join("variables"))?;

    let mut importer = Importer::new(&library, &ops.ops);
    for (entry_point, entry) in entry_points.iter().zip(signatures) {
        entry_point.import(&mut importer, &captures).map_err(|fault| located(&entry.key, fault))?;
    }
    importer.finish()
}

/// The parts of a SavedModel that refer to each other by name or by id.
struct Program<'a> {
    nodes: FxHashMap<&'a [u8], &'a Node>,
    library: &'a Library,
    objects: &'a [Bytes],
    concrete_functions: &'a [Entry],
}

impl<'a> Program<'a> {
    fn new(nodes: &'a [Node], library: &'a Library, objects: &'a ObjectGraph) -> Self {
        let nodes = nodes.iter().map(|node| (&node.name[..], node)).collect();
        Self { nodes, library, objects: &objects.objects, concrete_functions: &objects.concrete_functions }
    }

    /// A node of the top-level graph.
    fn node(&self, name: &[u8]) -> Result<&'a Node, Fault> {
        self.nodes.get(name).copied().ok_or_else(|| malformed!("there is no node `{}`", text(name)))
    }

    /// What the object graph says of a library function, if anything.
    fn concrete_function(&self, name: &[u8]) -> Result<Option<ConcreteFunction>, Fault> {
        Ok(proto::find(self.concrete_functions, name).map(proto::decode).transpose()?)
    }
}

fn choose_graph<'a>(graphs: &'a [MetaGraph], tags: &[String]) -> Result<&'a MetaGraph, ReadError> {
    let wanted = match (tags, graphs) {
        ([], [only]) => return Ok(only),
        ([], _) => vec!["serve".into()],
        _ => tags.to_vec(),
    };
    let within = |some: &[String], all: &[String]| some.iter().all(|tag| all.contains(tag));
    let found = graphs.iter().find(|graph| within(&wanted, &graph.info.tags) && within(&graph.info.tags, &wanted));
    let available = || graphs.iter().map(|graph| graph.info.tags.join(",")).collect();
    found.ok_or_else(|| ReadError::UnknownTags { wanted, available: available() })
}

fn choose_signatures<'a>(stored: &'a [Entry], keys: &[String]) -> Result<Vec<&'a Entry>, ReadError> {
    let mut all: Vec<_> = stored.iter().filter(|entry| entry.key != INITIALIZER).collect();
    // An app that names no signature runs the first.
    let is_other = |entry: &Entry| entry.key != "serving_default";
    all.sort_by(|a, b| is_other(a).cmp(&is_other(b)).then_with(|| order::natural(&text(&a.key), &text(&b.key))));
    if all.is_empty() {
        return Err(ReadError::NoSignature);
    }
    if let Some(wanted) = keys.iter().find(|&key| all.iter().all(|entry| entry.key != *key)) {
        let available = all.iter().map(|entry| text(&entry.key).into()).collect();
        return Err(ReadError::UnknownSignature { wanted: wanted.clone(), available });
    }
    if !keys.is_empty() {
        let position = |entry: &Entry| keys.iter().position(|key| entry.key == *key);
        all.retain(|entry| position(entry).is_some());
        all.sort_by_key(|entry| position(entry));
    }
    Ok(all)
}
