//! Small facts about the ops of TensorFlow's dialects, and the making of new ones.

use rustc_hash::FxHashSet;
use tensmith_ir::{Attribute, ElementType, Module, NewOp, Op, OpName, Type, Value};

/// An op with nothing but its name, which has its dialect.
pub fn named(name: &str) -> NewOp {
    NewOp::new(OpName::resolve(name, &[tensmith_tensorflow::dialect]))
}

/// The string, or the name of a function, that an attribute holds.
pub fn text<'m>(op: &'m Op, attribute: &str) -> Option<&'m str> {
    op.attributes().get(attribute)?.as_str()
}

/// Whether an op says of itself that it has no effects.
pub fn is_stateless(op: &Op) -> bool {
    op.attributes().get("is_stateless") == Some(&Attribute::Bool(true))
}

/// The functions that an op's attributes name.
pub fn callees(op: &Op) -> impl Iterator<Item = &str> {
    let entries = op.attributes().iter().flat_map(|(_, it)| it.as_list().unwrap_or(std::slice::from_ref(it)));
    entries.filter_map(|entry| if let Attribute::Symbol(name) = entry { Some(name.as_str()) } else { None })
}

/// Whether a value is a handle to a variable, a table or other state.
pub fn is_handle(module: &Module, value: Value) -> bool {
    match module.ty(value) {
        Type::Opaque(_) => false,
        ty => ty.element().is_some_and(|element| match element {
            ElementType::Resource(_) => true,
            ElementType::Opaque(spelt) => spelt.starts_with("!tf_type.resource"),
            _ => false,
        }),
    }
}

/// Whether an op only gives its `value`, in any of the dialects.
pub fn is_constant(op: &Op) -> bool {
    let names = ["arith.constant", "stablehlo.constant", "tf.Const", "tfl.pseudo_const", "tfl.pseudo_qconst"];
    names.contains(&op.name()) && op.operands().is_empty() && op.results().len() == 1
}

/// Each value once, where it first comes.
pub fn distinct(values: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut seen = FxHashSet::default();
    values.into_iter().filter(|&value| seen.insert(value)).collect()
}
