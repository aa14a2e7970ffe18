//! Reads a SavedModel: chooses the graph and the signatures, and loads only what those reach.

mod capture;
mod entry;
mod flat;
mod order;
#[cfg(test)]
mod tests;

use std::path::Path;

use tensmith_ir::Module;

use self::capture::Captures;
use self::entry::EntryPoint;
use crate::error::{Fault, malformed};
use crate::file::MappedFile;
use crate::flat::{Edge, Graph};
use crate::import::{Importer, Library};
use crate::proto::{self, ConcreteFunction, Entry, MetaGraph, Node, ObjectGraph, OpList, SavedModel, text};
use crate::{Escapes, ReadError, asset};

/// The signature that names the op which fills tables, and is no entry point.
const INITIALIZER: &str = "__saved_model_init_op";

/// Which parts of a SavedModel to read.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The tags of the graph to read. With none, it is the only graph, or else the one tagged `serve`.
    pub tags: Vec<String>,
    /// The signatures to read, in this order. With none, all are read: `serving_default` first, the rest by name.
    pub signatures: Vec<String>,
    /// Which ops may stay whole when the module is lowered.
    pub escapes: Escapes,
}

/// Reads the SavedModel in `dir` as a module of `tf` ops.
///
/// Each signature becomes a public function that calls into the private ones, and passes them what they capture:
///
/// - a variable as `tf.VarHandleOp`, whose `shared_name` identifies it across signatures and whose `initial_value` is
///   mapped from the checkpoint;
/// - a tensor as a constant;
/// - a table as the result of a function that makes and fills it.
pub fn read_saved_model(dir: &Path, options: &ReadOptions) -> Result<Module, ReadError> {
    let file = MappedFile::open(dir.join("saved_model.pb"), |_| ReadError::NotASavedModel { dir: dir.into() })?;
    let model: SavedModel = proto::decode(&file.bytes).map_err(|cause| file.damaged(cause))?;
    if model.meta_graphs.is_empty() {
        return Err(file.damaged("it has no graph"));
    }
    let meta_graph = choose_graph(&model.meta_graphs, &options.tags)?;
    let signatures = choose_signatures(&meta_graph.signatures, &options.signatures)?;
    let stored: proto::Graph = proto::decode(&meta_graph.graph).map_err(|cause| file.damaged(cause))?;
    let ops: OpList = proto::decode(&meta_graph.info.op_list).map_err(|cause| file.damaged(cause))?;
    let mut library = Library::new(stored.library).map_err(|cause| file.damaged(cause))?;
    let mut graph: Graph = stored.nodes.into_iter().collect();
    asset::mark(&mut graph, &meta_graph.assets);

    let checkpoint = dir.join("variables");
    let mut module = match &meta_graph.object_graph {
        Some(objects) => {
            let program = Program { graph: &graph, library: &library, objects };
            let mut entry_points = for_each_signature(&signatures, |at| EntryPoint::new(&program, signatures[at]))?;
            let captured = entry_points.iter().flat_map(|entry_point| entry_point.captures.iter().copied());
            let captures = Captures::load(&program, captured, &checkpoint)?;
            let init = initializer(meta_graph);
            for_each_signature(&signatures, |at| {
                entry_points[at].define_resources(&graph, &mut library, &captures, init.as_ref())
            })?;
            let mut importer = Importer::new(&library, &ops.ops, options.escapes);
            for_each_signature(&signatures, |at| entry_points[at].import(&mut importer, &captures))?;
            importer.finish()?
        }
        None => {
            let entry_points =
                for_each_signature(&signatures, |at| flat::entry_point(&graph, &mut library, signatures[at]))?;
            let mut importer = Importer::new(&library, &ops.ops, options.escapes);
            entry_points.into_iter().for_each(|entry_point| entry_point.import(&mut importer));
            let mut module = importer.finish()?;
            flat::load_variables(&mut module, &graph, &checkpoint)?;
            module
        }
    };
    if !meta_graph.assets.is_empty() {
        asset::load(&mut module, &dir.join("assets"))?;
    }
    Ok(module)
}

/// Takes a step for the index of each signature, and blames that signature for any fault.
fn for_each_signature<T>(
    signatures: &[&Entry],
    mut step: impl FnMut(usize) -> Result<T, Fault>,
) -> Result<Vec<T>, ReadError> {
    let place = |at: usize| format!("signature `{}`", text(&signatures[at].key));
    (0..signatures.len()).map(|at| step(at).map_err(|fault| fault.at(place(at)))).collect()
}

/// The node that prepares a model's tables.
fn initializer(graph: &MetaGraph) -> Option<Edge> {
    let signature: proto::Signature = proto::decode(proto::find(&graph.signatures, INITIALIZER.as_bytes())?).ok()?;
    Some(Edge::parse(&signature.outputs.into_iter().next()?.info.edge.into()))
}

/// The parts of a SavedModel that refer to each other by name or by id.
struct Program<'a, 'l> {
    graph: &'a Graph,
    library: &'l Library,
    objects: &'a ObjectGraph,
}

impl<'a> Program<'a, '_> {
    /// A node of the top-level graph.
    fn node(&self, name: &[u8]) -> Result<&'a Node, Fault> {
        self.graph.get(name).ok_or_else(|| malformed!("there is no node `{}`", text(name)))
    }

    /// What the object graph says of a library function, if anything.
    fn concrete_function(&self, name: &[u8]) -> Result<Option<ConcreteFunction>, Fault> {
        Ok(proto::find(&self.objects.concrete_functions, name).map(proto::decode).transpose()?)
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
