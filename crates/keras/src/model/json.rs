//! Decodes the JSON that Keras writes, in which objects with special class names stand for Python's own values.

use serde_json::Value as Json;
use tensmith_ir::DType;

use super::{FromItem, Item, Link};
use crate::ReadError;
use crate::error::damaged;

/// What Python writes for the numbers that JSON lacks.
const NON_FINITE: [&str; 3] = ["-Infinity", "Infinity", "NaN"];

impl Item {
    pub fn from_json(text: &[u8]) -> Result<Self, ReadError> {
        let json = serde_json::from_slice(text).or_else(|_| serde_json::from_slice(&wrap_non_finite(text)));
        json.map(decode).map_err(|cause| damaged!("its description is not JSON: {cause}"))
    }
}

fn decode(json: Json) -> Item {
    match json {
        Json::Null => Item::None,
        Json::Bool(flag) => Item::Bool(flag),
        Json::Number(number) => number.as_i64().map(Item::Int).or(number.as_f64().map(Item::Real)).unwrap_or_default(),
        Json::String(text) => Item::Text(text.into()),
        Json::Array(entries) => Item::List(entries.into_iter().map(decode).collect()),
        Json::Object(entries) => {
            let object = Item::Dict(entries.into_iter().map(|(key, entry)| (key.into(), decode(entry))).collect());
            special(&object).unwrap_or(object)
        }
    }
}

fn special(object: &Item) -> Option<Item> {
    let content = if object["items"] == Item::None { &object["config"] } else { &object["items"] };
    match object["class_name"].as_text()? {
        "__tuple__" | "__slice__" | "TensorShape" => Some(content.clone()),
        "__ellipsis__" => Some(Item::Ellipsis),
        "__float__" => content.as_text()?.parse().ok().map(Item::Real),
        "__bytes__" => Some(content["value"].clone()),
        "__keras_tensor__" => Link::from_entries(content["keras_history"].entries()).map(Item::Link),
        "__numpy__" | "__tensor__" => {
            // NumPy spells a string type by its width.
            let dtype = DType::from_item(&content["dtype"]).unwrap_or(DType::String);
            content["value"].to_tensor(dtype).map(Item::Array)
        }
        _ => None,
    }
}

/// The text with each bare `NaN` or `Infinity` as an object of the class `__float__`.
fn wrap_non_finite(mut text: &[u8]) -> Vec<u8> {
    let mut wrapped = Vec::new();
    let mut is_quoted = false;
    while let Some(&byte) = text.first() {
        if let Some(word) = NON_FINITE.iter().find(|word| !is_quoted && text.starts_with(word.as_bytes())) {
            wrapped.extend(format!(r#"{{"class_name": "__float__", "config": "{word}"}}"#).bytes());
            text = &text[word.len()..];
        } else {
            let (taken, rest) = text.split_at(if byte == b'\\' { text.len().min(2) } else { 1 });
            is_quoted ^= byte == b'"';
            wrapped.extend(taken);
            text = rest;
        }
    }
    wrapped
}
