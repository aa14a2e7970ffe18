//! Finds all that only Python can compute before anything is lowered, so that one message can name it all.

use super::layers::{activation, cells};
use super::table;
use crate::model::{Item, Layer};
use crate::{Obstacle, ReadError};

/// The policies of layers that can compute in `float32`, or that hold no reals.
const POLICIES: &[&str] = &[
    "float32",
    "float16",
    "bfloat16",
    "mixed_float16",
    "mixed_bfloat16",
    "_infer",
    "bool",
    "uint8",
    "int32",
    "int64",
    "string",
];

pub fn survey(model: &Layer) -> Result<(), ReadError> {
    let mut obstacles = Vec::new();
    visit(model, &mut obstacles);
    if obstacles.is_empty() { Ok(()) } else { Err(ReadError::Obstacles(obstacles)) }
}

fn visit(layer: &Layer, obstacles: &mut Vec<Obstacle>) {
    obstacles.extend(obstacles_in(layer).into_iter().map(|what| Obstacle { what, layer: layer.path.clone() }));
    layer.sublayers.iter().for_each(|sublayer| visit(sublayer, obstacles));
}

fn obstacles_in(layer: &Layer) -> Vec<String> {
    let class = &*layer.class;
    if layer.is_custom {
        return vec![format!("the custom class `{class}`")];
    } else if class == "Lambda" {
        return vec!["a `Lambda`, which is Python code".into()];
    } else if table::find(class).is_none() && !cells::CLASSES.contains(&class) {
        return vec![format!(
            "the custom or unsupported {} `{class}`",
            if layer.is_function() { "function" } else { "class" }
        )];
    }
    let activations = ["activation", "recurrent_activation"].into_iter();
    let unknown = activations.filter_map(|key| activation::unknown_name(layer.option(key)));
    let mut found: Vec<String> = unknown.map(|name| format!("the custom or unsupported activation `{name}`")).collect();
    if class == "InputLayer" {
        let kinds = ["sparse", "ragged"].into_iter().filter(|kind| layer.flag(kind, false));
        found.extend(kinds.map(|kind| format!("a {kind} input")));
    } else if is_quantized(layer.option("dtype")) {
        found.push("weights that Keras has quantized".into());
    } else if !layer.is_function() && !POLICIES.contains(&layer.policy()) {
        found.push(format!("the dtype policy `{}`", layer.policy()));
    }
    found
}

fn is_quantized(policy: &Item) -> bool {
    policy["config"]["mode"] != Item::None
}
