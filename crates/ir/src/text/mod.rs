//! MLIR text. A [`Module`](crate::Module) prints with `{}`, or with `{:#}` to show locations, and [`parse`] reads it.
//!
//! Values are numbered anew, floats keep their bits, and what is printed parses back to what prints the same. Two
//! things that MLIR cannot say are spelt in a dialect of our own: `!tensmith.unknown` is an element type that is yet
//! to be inferred, and `tensor<?x?x4xf32, #tensmith.sizes<s0, ?>>` gives the symbol, if any, of each open size.

mod error;
mod number;
mod parse;
mod print;
#[cfg(test)]
mod tests;

pub use error::ParseError;
pub use parse::parse;

use crate::{Attribute, Attributes, DType, Shape, SmolStr, TensorType, Type};

const DTYPES: [(&str, DType); 17] = [
    ("i1", DType::Bool),
    ("i4", DType::I4),
    ("i8", DType::I8),
    ("i16", DType::I16),
    ("i32", DType::I32),
    ("i64", DType::I64),
    ("ui8", DType::U8),
    ("ui16", DType::U16),
    ("ui32", DType::U32),
    ("ui64", DType::U64),
    ("f16", DType::F16),
    ("bf16", DType::BF16),
    ("f32", DType::F32),
    ("f64", DType::F64),
    ("complex<f32>", DType::C64),
    ("complex<f64>", DType::C128),
    ("!tf_type.string", DType::String),
];

/// The type of the edges that only order the ops of a `tf_executor.graph`.
pub static CONTROL: Type = Type::Opaque(SmolStr::new_static("!tf_executor.control"));

/// The results of a node of TensorFlow 1's control flow, when its text gives only the type of its `data`.
fn implied_results(node: &str, attributes: &Attributes, data: &Type) -> Vec<Type> {
    let (copies, other) = match node.trim_start_matches("tf_executor.") {
        "NextIteration.Sink" => return Vec::new(),
        "NextIteration.Source" => (1, Some(Type::Opaque("!tf_executor.token".into()))),
        "Merge" => (1, Some(TensorType::new(DType::I32, Shape::scalar()).into())),
        "Switch" => (2, None),
        "_SwitchN" => (attributes.get("num_outs").and_then(Attribute::as_int).map_or(0, |count| count as usize), None),
        _ => (1, None),
    };
    std::iter::repeat_n(data.clone(), copies).chain(other).chain([CONTROL.clone()]).collect()
}

fn dtype_name(dtype: DType) -> &'static str {
    DTYPES.iter().find(|entry| entry.1 == dtype).expect("every type has a name").0
}

/// The type that MLIR calls `name`.
pub fn dtype_named(name: &str) -> Option<DType> {
    DTYPES.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}

/// Whether `byte` can follow the first letter of a bare identifier.
fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.')
}

/// The bare identifier that `text` starts with, which may be empty.
fn leading_word(text: &str) -> &str {
    let starts = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    &text[..text.bytes().take_while(|&byte| starts && is_word_byte(byte)).count()]
}
