//! What a node itself says of its results. Lowering infers that, so it is read only for ops that may stay whole.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tensmith_ir::{ElementType, TensorType, Type};

use crate::error::Fault;
use crate::proto::{Attr, Node, OpDef, text};
use crate::tensor;

/// For each of TensorFlow's ops, whether it is stateful, and the type of each output: `attr`, `attr=default` or
/// `=type`, and `*attr` if it repeats.
static TYPES: LazyLock<FxHashMap<&str, (bool, &str)>> = LazyLock::new(|| {
    let rows = include_str!("types.txt").lines().filter(|line| !line.starts_with('#'));
    let rows = rows.map(|row| row.split_once(' ').unwrap_or((row, "")));
    rows.map(|(op, outputs)| (op.trim_end_matches('!'), (op.ends_with('!'), outputs))).collect()
});

/// The row of one of TensorFlow's own ops.
pub fn output_types(op: &str) -> Option<&'static str> {
    TYPES.get(op).map(|row| row.1)
}

/// Whether an op, named without its dialect, touches state. Nothing is known of one that TensorFlow does not have.
pub fn is_stateful(op: &str) -> Option<bool> {
    TYPES.get(op).map(|row| row.0)
}

/// Whether TensorFlow itself has an op of this name.
pub fn is_tensorflows(op: &str) -> bool {
    TYPES.contains_key(op)
}

/// The types of a node's `count` results. `def` is its op as the model describes it.
pub fn result_types(node: &Node, def: Option<&OpDef>, count: usize) -> Result<Vec<Type>, Fault> {
    let from_model = |def: &OpDef| {
        let outputs = def.outputs.iter();
        let spelt = outputs.map(|out| {
            format!("{}{}={}*{} ", text(&out.type_attr), text(&out.type_list_attr), out.dtype, text(&out.number_attr))
        });
        spelt.collect()
    };
    let outputs: String =
        output_types(&text(&node.op)).map(String::from).or(def.map(from_model)).unwrap_or("_output_types T".into());
    let mut dtypes = Vec::new();
    for output in outputs.split_whitespace() {
        let (output, repeats) = output.split_once('*').unwrap_or((output, ""));
        let (attr, default) = output.split_once('=').unwrap_or((output, ""));
        let times =
            if let Some(Attr::Int(times)) = node.attr(repeats.as_bytes())? { count.min(times as usize) } else { 1 };
        match node.attr(attr.as_bytes())? {
            Some(Attr::List(list)) => dtypes.extend(list.types),
            Some(Attr::Type(dtype)) => dtypes.extend(vec![dtype; times]),
            _ => dtypes.extend(default.parse().into_iter().flat_map(|dtype: i32| vec![dtype; times])),
        }
    }
    let shapes = if let Some(Attr::List(list)) = node.attr(b"_output_shapes")? { list.shapes } else { Vec::new() };
    let declared = |index: usize| {
        let element = dtypes.get(index).map_or(ElementType::Unknown, |&dtype| tensor::element_type(dtype));
        shapes
            .get(index)
            .and_then(tensor::shape)
            .map_or(Type::Unranked(element.clone()), |shape| TensorType::new(element, shape).into())
    };
    Ok((0..count).map(declared).collect())
}
