//! Tensors and their shapes: `tensor.proto` and `tensor_shape.proto`.

use bytes::Bytes;
use prost::Message;

#[derive(Clone, Message)]
pub struct Shape {
    #[prost(message, repeated, tag = 2)]
    pub dims: Vec<Dim>,
    #[prost(bool, tag = 3)]
    pub unknown_rank: bool,
}

#[derive(Clone, Message)]
pub struct Dim {
    /// Negative where the size is unknown.
    #[prost(int64, tag = 1)]
    pub size: i64,
}

/// The elements are either in `content`, little-endian, or in the list for their type, whose last value repeats.
#[derive(Clone, Message)]
pub struct Tensor {
    #[prost(int32, tag = 1)]
    pub dtype: i32,
    #[prost(message, required, tag = 2)]
    pub shape: Shape,
    #[prost(bytes = "bytes", tag = 4)]
    pub content: Bytes,
    #[prost(float, repeated, tag = 5)]
    pub floats: Vec<f32>,
    #[prost(double, repeated, tag = 6)]
    pub doubles: Vec<f64>,
    /// Also holds the narrower integers, signed or not.
    #[prost(int32, repeated, tag = 7)]
    pub ints: Vec<i32>,
    #[prost(bytes = "bytes", repeated, tag = 8)]
    pub strings: Vec<Bytes>,
    #[prost(float, repeated, tag = 9)]
    pub complex64_parts: Vec<f32>,
    #[prost(int64, repeated, tag = 10)]
    pub int64s: Vec<i64>,
    #[prost(bool, repeated, tag = 11)]
    pub bools: Vec<bool>,
    #[prost(double, repeated, tag = 12)]
    pub complex128_parts: Vec<f64>,
    /// The bit patterns of float16 or bfloat16 values.
    #[prost(int32, repeated, tag = 13)]
    pub half_bits: Vec<i32>,
    #[prost(uint32, repeated, tag = 16)]
    pub uint32s: Vec<u32>,
    #[prost(uint64, repeated, tag = 17)]
    pub uint64s: Vec<u64>,
}
