//! Graphs and functions: `graph.proto`, `node_def.proto`, `function.proto`, `op_def.proto` and `attr_value.proto`.

use bytes::Bytes;
use prost::{Message, Oneof};

use super::{Entry, Shape, Tensor};

#[derive(Clone, Message)]
pub struct Graph {
    #[prost(message, repeated, tag = 1)]
    pub nodes: Vec<Node>,
    #[prost(message, required, tag = 2)]
    pub library: Library,
    #[prost(message, required, tag = 4)]
    pub versions: Versions,
}

#[derive(Clone, Message)]
pub struct Versions {
    #[prost(int32, tag = 1)]
    pub producer: i32,
}

#[derive(Clone, Message)]
pub struct Node {
    #[prost(bytes = "bytes", tag = 1)]
    pub name: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    pub op: Bytes,
    /// Data edges, then control edges, which begin with `^`.
    #[prost(bytes = "bytes", repeated, tag = 3)]
    pub inputs: Vec<Bytes>,
    /// From names to [`AttrValue`]s.
    #[prost(message, repeated, tag = 5)]
    pub attrs: Vec<Entry>,
}

#[derive(Clone, Message)]
pub struct Library {
    /// Each is a [`Function`].
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub functions: Vec<Bytes>,
}

#[derive(Clone, Message)]
pub struct Function {
    #[prost(message, required, tag = 1)]
    pub signature: OpDef,
    #[prost(message, repeated, tag = 3)]
    pub nodes: Vec<Node>,
    /// From the names of the outputs to the edges that give them.
    #[prost(message, repeated, tag = 4)]
    pub returns: Vec<Entry>,
    /// From names to [`AttrValue`]s.
    #[prost(message, repeated, tag = 5)]
    pub attrs: Vec<Entry>,
    /// The values name the nodes that must run for their side effects.
    #[prost(message, repeated, tag = 6)]
    pub control_returns: Vec<Entry>,
}

/// A [`Function`] with everything but its name skipped.
#[derive(Clone, Message)]
pub struct FunctionHeading {
    #[prost(message, required, tag = 1)]
    pub signature: Named,
}

/// Any message whose first field is its name, with the rest skipped.
#[derive(Clone, Message)]
pub struct Named {
    #[prost(bytes = "bytes", tag = 1)]
    pub name: Bytes,
}

/// A name with attributes: a function to call, or what a function implements.
#[derive(Clone, Message)]
pub struct Reference {
    #[prost(bytes = "bytes", tag = 1)]
    pub name: Bytes,
    /// From names to [`AttrValue`]s.
    #[prost(message, repeated, tag = 2)]
    pub attrs: Vec<Entry>,
}

#[derive(Clone, Message)]
pub struct OpList {
    #[prost(message, repeated, tag = 1)]
    pub ops: Vec<OpDef>,
}

#[derive(Clone, Message)]
pub struct OpDef {
    #[prost(bytes = "bytes", tag = 1)]
    pub name: Bytes,
    #[prost(message, repeated, tag = 2)]
    pub inputs: Vec<ArgDef>,
    #[prost(message, repeated, tag = 3)]
    pub outputs: Vec<ArgDef>,
}

#[derive(Clone, Message)]
pub struct ArgDef {
    #[prost(bytes = "bytes", tag = 1)]
    pub name: Bytes,
    #[prost(int32, tag = 3)]
    pub dtype: i32,
    #[prost(bytes = "bytes", tag = 4)]
    pub type_attr: Bytes,
    /// For a list of one type, the attribute that holds its length.
    #[prost(bytes = "bytes", tag = 5)]
    pub number_attr: Bytes,
    /// For a list of several types, the attribute that holds them.
    #[prost(bytes = "bytes", tag = 6)]
    pub type_list_attr: Bytes,
}

#[derive(Clone, Message)]
pub struct AttrValue {
    #[prost(oneof = "Attr", tags = "1, 2, 3, 4, 5, 6, 7, 8, 10")]
    pub value: Option<Attr>,
}

#[derive(Clone, Oneof)]
pub enum Attr {
    #[prost(message, tag = 1)]
    List(Box<AttrList>),
    #[prost(bytes = "bytes", tag = 2)]
    String(Bytes),
    #[prost(int64, tag = 3)]
    Int(i64),
    #[prost(float, tag = 4)]
    Float(f32),
    #[prost(bool, tag = 5)]
    Bool(bool),
    #[prost(int32, tag = 6)]
    Type(i32),
    #[prost(message, tag = 7)]
    Shape(Shape),
    #[prost(message, tag = 8)]
    Tensor(Box<Tensor>),
    #[prost(message, tag = 10)]
    Function(Reference),
}

/// At most one of the lists has elements.
#[derive(Clone, Message)]
pub struct AttrList {
    #[prost(bytes = "bytes", repeated, tag = 2)]
    pub strings: Vec<Bytes>,
    #[prost(int64, repeated, tag = 3)]
    pub ints: Vec<i64>,
    #[prost(float, repeated, tag = 4)]
    pub floats: Vec<f32>,
    #[prost(bool, repeated, tag = 5)]
    pub bools: Vec<bool>,
    #[prost(int32, repeated, tag = 6)]
    pub types: Vec<i32>,
    #[prost(message, repeated, tag = 7)]
    pub shapes: Vec<Shape>,
    #[prost(message, repeated, tag = 8)]
    pub tensors: Vec<Tensor>,
    #[prost(message, repeated, tag = 9)]
    pub functions: Vec<Reference>,
}

impl Node {
    /// Decodes the attribute called `name`, if the node has it.
    pub fn attr(&self, name: &[u8]) -> Result<Option<Attr>, prost::DecodeError> {
        super::find(&self.attrs, name).map_or(Ok(None), |bytes| Ok(super::decode::<AttrValue>(bytes)?.value))
    }
}
