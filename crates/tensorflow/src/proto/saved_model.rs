//! What surrounds the graph in `saved_model.pb`: `meta_graph.proto`, `saved_object_graph.proto` and `struct.proto`.

use bytes::Bytes;
use prost::{Message, Oneof};

use super::{Entry, Shape};

#[derive(Clone, Message)]
pub struct SavedModel {
    #[prost(message, repeated, tag = 2)]
    pub meta_graphs: Vec<MetaGraph>,
}

#[derive(Clone, Message)]
pub struct MetaGraph {
    #[prost(message, required, tag = 1)]
    pub info: MetaInfo,
    /// A [`Graph`](super::Graph).
    #[prost(bytes = "bytes", tag = 2)]
    pub graph: Bytes,
    /// From names to [`Signature`]s.
    #[prost(message, repeated, tag = 5)]
    pub signatures: Vec<Entry>,
    #[prost(message, repeated, tag = 6)]
    pub assets: Vec<AssetFile>,
    /// TensorFlow 1 writes none.
    #[prost(message, optional, tag = 7)]
    pub object_graph: Option<ObjectGraph>,
}

#[derive(Clone, Message)]
pub struct AssetFile {
    /// The tensor that is fed the file's path.
    #[prost(message, required, tag = 1)]
    pub tensor: TensorInfo,
    #[prost(bytes = "bytes", tag = 2)]
    pub name: Bytes,
}

#[derive(Clone, Message)]
pub struct MetaInfo {
    /// An [`OpList`](super::OpList) of the ops in use. Older releases leave out those inside functions.
    #[prost(bytes = "bytes", tag = 2)]
    pub op_list: Bytes,
    #[prost(string, repeated, tag = 4)]
    pub tags: Vec<String>,
}

#[derive(Clone, Message)]
pub struct Signature {
    #[prost(message, repeated, tag = 1)]
    pub inputs: Vec<NamedTensor>,
    #[prost(message, repeated, tag = 2)]
    pub outputs: Vec<NamedTensor>,
}

#[derive(Clone, Message)]
pub struct NamedTensor {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, required, tag = 2)]
    pub info: TensorInfo,
}

#[derive(Clone, Message)]
pub struct TensorInfo {
    /// `node:index` in the top-level graph. Empty for a sparse or ragged tensor.
    #[prost(string, tag = 1)]
    pub edge: String,
    #[prost(int32, tag = 2)]
    pub dtype: i32,
    #[prost(message, required, tag = 3)]
    pub shape: Shape,
}

#[derive(Clone, Message)]
pub struct ObjectGraph {
    /// Each is an [`Object`]; its position is its id.
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub objects: Vec<Bytes>,
    /// From the names of library functions to [`ConcreteFunction`]s.
    #[prost(message, repeated, tag = 2)]
    pub concrete_functions: Vec<Entry>,
}

#[derive(Clone, Message)]
pub struct Object {
    #[prost(oneof = "ObjectKind", tags = "7, 9")]
    pub kind: Option<ObjectKind>,
}

#[derive(Clone, Oneof)]
pub enum ObjectKind {
    #[prost(message, tag = 7)]
    Variable(Variable),
    /// Holds the name of a `Const` node in the top-level graph.
    #[prost(message, tag = 9)]
    Constant(super::Named),
}

#[derive(Clone, Message)]
pub struct Variable {
    #[prost(string, tag = 6)]
    pub name: String,
}

#[derive(Clone, Message)]
pub struct ConcreteFunction {
    /// The ids of the objects that are passed after the declared arguments.
    #[prost(uint32, repeated, tag = 2)]
    pub captures: Vec<u32>,
    /// A [`Structure`]: the pair of positional and keyword arguments.
    #[prost(bytes = "bytes", tag = 3)]
    pub arguments: Bytes,
}

/// A nest of Python containers. Values other than tensors have no kind.
#[derive(Clone, Message)]
pub struct Structure {
    #[prost(oneof = "StructureKind", tags = "33, 51, 52, 53, 54")]
    pub kind: Option<StructureKind>,
}

#[derive(Clone, Oneof)]
pub enum StructureKind {
    #[prost(bytes = "bytes", tag = 33)]
    Tensor(Bytes),
    #[prost(message, tag = 51)]
    List(Sequence),
    #[prost(message, tag = 52)]
    Tuple(Sequence),
    #[prost(message, tag = 53)]
    Dict(Dict),
    #[prost(message, tag = 54)]
    NamedTuple(NamedTuple),
}

#[derive(Clone, Message)]
pub struct Sequence {
    #[prost(message, repeated, tag = 1)]
    pub items: Vec<Structure>,
}

#[derive(Clone, Message)]
pub struct Dict {
    #[prost(message, repeated, tag = 1)]
    pub fields: Vec<Field>,
}

#[derive(Clone, Message)]
pub struct NamedTuple {
    #[prost(message, repeated, tag = 2)]
    pub fields: Vec<Field>,
}

#[derive(Clone, Message)]
pub struct Field {
    #[prost(string, tag = 1)]
    pub key: String,
    #[prost(message, required, tag = 2)]
    pub value: Structure,
}
