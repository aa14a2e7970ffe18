//! The fields that we read of TensorFlow's protocol buffers.
//!
//! Strings are [`Bytes`], so that decoding a mapped file copies nothing. A message that is often not needed is
//! [`Bytes`] too, and its field says what it decodes to. A map is a list of entries, which is its wire format.

mod bundle;
mod graph;
mod saved_model;
mod tensor;
mod text_format;

use bytes::Bytes;
use prost::Message;

pub use self::{
    bundle::*,
    graph::*,
    saved_model::*,
    tensor::*,
    text_format::{graph_from_text, tensor_from_text},
};

/// One entry of a map from strings to strings or to messages that are decoded on demand.
#[derive(Clone, Message)]
pub struct Entry {
    #[prost(bytes = "bytes", tag = 1)]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    pub value: Bytes,
}

/// The value of `key` in a small map.
pub fn find<'a>(map: &'a [Entry], key: &[u8]) -> Option<&'a Bytes> {
    map.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
}

/// Decodes a message whose strings and nested messages keep pointing into `bytes`.
pub fn decode<M: Message + Default>(bytes: &Bytes) -> Result<M, prost::DecodeError> {
    M::decode(bytes.clone())
}

/// A string field as text. TensorFlow's names are ASCII, so this borrows.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}
