//! Assets: files in a SavedModel's folder, such as vocabularies, whose names its graph is fed.

use std::path::{Component, Path};

use tensmith_ir::{Attribute, Module, Value};

use crate::ReadError;
use crate::error::malformed;
use crate::flat::{Edge, Graph, new_node, operands};
use crate::proto::{AssetFile, Attr};

/// Makes the nodes that give an asset's name `Asset` nodes, which name the file.
pub fn mark(graph: &mut Graph, assets: &[AssetFile]) {
    for asset in assets {
        let fed = Edge::parse(&asset.tensor.edge.clone().into()).node;
        // TensorFlow 2 keeps the name in a variable.
        let assignments = graph.nodes().iter().filter(|node| node.op == "AssignVariableOp");
        let holder = assignments.filter(|node| operands(node).nth(1).is_some_and(|value| value.node == fed));
        let holder = holder.filter_map(|assignment| operands(assignment).next()).next();
        let reads = graph.nodes().iter().filter(|node| node.op == "ReadVariableOp" && operands(node).next() == holder);
        for name in reads.map(|read| read.name.clone()).chain([fed]).collect::<Vec<_>>() {
            graph.put(new_node(&name, "Asset", [], vec![("file", Attr::String(asset.name.clone()))]));
        }
    }
}

/// Gives each `tf.Asset` op the contents of its file in `folder`.
pub fn load(module: &mut Module, folder: &Path) -> Result<(), ReadError> {
    for op in module.walk(module.body()).into_iter().filter(|&op| module[op].name() == "tf.Asset").collect::<Vec<_>>() {
        let name = Path::new(module[op].attributes().get("file").and_then(Attribute::as_str).unwrap_or_default());
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(malformed!("it lies outside the model's folder").at(format!("asset `{}`", name.display())));
        }
        let contents = tensmith_ir::map_file(&folder.join(name))?;
        module.attributes_mut(op).set("contents", Attribute::Bytes(contents));
    }
    Ok(())
}

/// The contents of the asset that a value names.
pub fn contents(module: &Module, name: Value) -> Option<&[u8]> {
    let op = &module[module.producer(name)?];
    let passed =
        || op.operands().first().filter(|_| op.name() == "tf.Identity").and_then(|&name| contents(module, name));
    op.attributes().get("contents").and_then(Attribute::as_bytes).or_else(passed)
}
