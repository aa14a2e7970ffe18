//! Turns a node's attributes into the IR's.

use std::sync::Arc;

use bytes::Bytes;
use tensmith_ir::{Attribute, Attributes, DType, Type};

use crate::error::Fault;
use crate::proto::{self, Attr, AttrList, AttrValue, Entry, Reference, text};
use crate::tensor;

/// The attributes of a node. The names of the functions that they refer to are added to `callees`.
///
/// Those that begin with `_` are notes for TensorFlow's own runtime, and are skipped without being decoded.
pub fn attributes(stored: &[Entry], callees: &mut Vec<Bytes>) -> Result<Attributes, Fault> {
    let mut attributes = Attributes::default();
    for entry in stored.iter().filter(|entry| !entry.key.starts_with(b"_")) {
        let (name, value) = (text(&entry.key), proto::decode::<AttrValue>(&entry.value)?.value);
        let value = value.ok_or_else(|| Fault::Unsupported(format!("the template attribute `{name}`")))?;
        attributes.set(name, attribute(value, callees)?);
    }
    Ok(attributes)
}

fn attribute(value: Attr, callees: &mut Vec<Bytes>) -> Result<Attribute, Fault> {
    Ok(match value {
        Attr::String(bytes) => Attribute::string(bytes),
        Attr::Int(int) => Attribute::Int(int, DType::I64),
        Attr::Float(real) => Attribute::float(real.into(), DType::F32),
        Attr::Bool(flag) => Attribute::Bool(flag),
        Attr::Type(dtype) => Attribute::Type(Type::Scalar(tensor::element_type(dtype)).into()),
        Attr::Shape(shape) => Attribute::Shape(tensor::shape(&shape).map(Arc::new)),
        Attr::Tensor(stored) => Attribute::Dense(tensor::constant(&stored)?),
        Attr::Function(Reference { name, .. }) => {
            let symbol = Attribute::Symbol(text(&name).into());
            callees.push(name);
            symbol
        }
        Attr::List(list) => {
            Attribute::List(items(*list).map(|item| attribute(item, callees)).collect::<Result<_, _>>()?)
        }
    })
}

fn items(list: AttrList) -> impl Iterator<Item = Attr> {
    (list.strings.into_iter().map(Attr::String))
        .chain(list.ints.into_iter().map(Attr::Int))
        .chain(list.floats.into_iter().map(Attr::Float))
        .chain(list.bools.into_iter().map(Attr::Bool))
        .chain(list.types.into_iter().map(Attr::Type))
        .chain(list.shapes.into_iter().map(Attr::Shape))
        .chain(list.tensors.into_iter().map(|tensor| Attr::Tensor(tensor.into())))
        .chain(list.functions.into_iter().map(Attr::Function))
}
