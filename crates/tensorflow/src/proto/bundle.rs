//! The values in a checkpoint's index: `tensor_bundle.proto` and `trackable_object_graph.proto`.

use bytes::Bytes;
use prost::Message;

use super::Shape;

#[derive(Clone, Message)]
pub struct BundleHeader {
    #[prost(uint32, tag = 1)]
    pub shard_count: u32,
    #[prost(bool, tag = 2)]
    pub big_endian: bool,
}

#[derive(Clone, Message)]
pub struct BundleEntry {
    #[prost(int32, tag = 1)]
    pub dtype: i32,
    #[prost(message, required, tag = 2)]
    pub shape: Shape,
    #[prost(uint32, tag = 3)]
    pub shard: u32,
    #[prost(uint64, tag = 4)]
    pub offset: u64,
    #[prost(uint64, tag = 5)]
    pub size: u64,
    #[prost(fixed32, tag = 6)]
    pub masked_crc: u32,
    /// The parts of a partitioned variable, which have entries of their own.
    #[prost(bytes = "bytes", repeated, tag = 7)]
    pub slices: Vec<Bytes>,
}

#[derive(Clone, Message)]
pub struct TrackableGraph {
    /// Each is a [`Trackable`], with the same id as in the [`ObjectGraph`](super::ObjectGraph).
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub objects: Vec<Bytes>,
}

#[derive(Clone, Message)]
pub struct Trackable {
    #[prost(message, repeated, tag = 2)]
    pub tensors: Vec<SavedTensor>,
}

#[derive(Clone, Message)]
pub struct SavedTensor {
    /// What the tensor is to its object, such as `VARIABLE_VALUE`.
    #[prost(bytes = "bytes", tag = 1)]
    pub role: Bytes,
    #[prost(bytes = "bytes", tag = 3)]
    pub checkpoint_key: Bytes,
}
