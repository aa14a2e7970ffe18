//! Compiles a function of core to a `no_std` crate with a C header.
//!
//! A [`Program`] is calls of `tensmith-lean`'s kernels (`lower`), on tensors whose places are settled (`storage`). It can
//! be run as it is, or written out as source (`source`).

mod lower;
mod program;
mod source;
mod storage;
mod tables;

pub use program::{Edge, Program};
pub use source::Name;

/// The target file of the ops that compile.
pub const DEVICE: &str = include_str!("device.toml");
